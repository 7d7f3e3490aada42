"""Model text to terms and definitions."""
