"""From a plan to its draws: identification, the mode, starting points and the run of a back end."""
