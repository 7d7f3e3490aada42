"""The ordinal family's Stan programs."""
