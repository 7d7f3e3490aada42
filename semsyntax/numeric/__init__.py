"""Moments, likelihoods and the mode in NumPy, batched over draws."""
