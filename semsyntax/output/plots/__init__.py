"""Matplotlib figures. Imported only when one is asked for."""
