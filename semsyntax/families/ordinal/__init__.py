"""Ordinal variables, each a normal latent response cut at thresholds, beside any continuous ones."""
