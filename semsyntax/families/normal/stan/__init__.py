"""The normal family's Stan programs."""
