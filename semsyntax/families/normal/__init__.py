"""Continuous variables on a single level, which are jointly normal. The other families build on its parts."""
