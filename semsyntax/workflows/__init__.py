"""Tasks that are made of several models or fits: comparisons, simulations and studies."""
