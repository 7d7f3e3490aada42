"""The back-end-neutral description of a model."""
