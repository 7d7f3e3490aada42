"""Data frames to checked columns and their sufficient statistics."""
