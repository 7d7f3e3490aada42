"""Ordinal variables, each the cut-up form of a normal latent response, beside any continuous ones."""
