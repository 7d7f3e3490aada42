"""One prior language for every back end, and the default priors."""
