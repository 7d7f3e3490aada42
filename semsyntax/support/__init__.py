"""Small tools that every stage shares, and that know nothing of structural equation models."""
