"""The normal family in JAGS: its marginal form, and pooled cases for the overparameterized one."""
