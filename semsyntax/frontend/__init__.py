"""From model text to equations: the syntax, the parameter table, the analyzer and the priors."""
