"""Default priors that do not depend on how factors are scaled; docs/architecture.md has the mathematics."""
