"""Default priors that do not depend on how factors are scaled. docs/architecture.md gives the mathematics."""
