"""The model families: a folder for each kind of likelihood, behind protocol.py and listed in registry.py."""
