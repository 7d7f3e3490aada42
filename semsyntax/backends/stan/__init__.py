"""Stan: the programs, the toolchain that builds them, and the sampler."""
