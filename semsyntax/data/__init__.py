"""Reads files and data frames into checked columns and their sufficient statistics."""
