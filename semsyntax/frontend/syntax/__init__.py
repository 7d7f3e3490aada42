"""Reads model text as terms, definitions and constraints."""
