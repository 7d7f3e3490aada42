"""Continuous variables of cases within clusters, with a model on each of two levels."""
