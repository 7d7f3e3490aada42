"""Matplotlib figures. Matplotlib is slow to import, so these modules are imported only when needed."""
