"""JAGS: the program, and a process for each chain."""
