"""The multilevel family's Stan programs."""
