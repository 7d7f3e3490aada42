"""The model families: one folder for each kind of likelihood, behind protocol.py and listed in registry.py."""
