"""Implied moments, likelihoods, priors and the posterior density in NumPy, batched over draws."""
