"""Log densities as Stan computes them, and the points at which to compare them."""

import cmdstanpy
import numpy as np

from semsyntax.backends.stan.build import compiled
from semsyntax.inference.guess import first_guess
from semsyntax.inference.mode import find_mode, scatter


def points(density):
    rng = np.random.default_rng(0)
    return scatter(density, find_mode(density, first_guess(density), rng), 3, rng)


def stan_density(binding, free):
    program = compiled(binding.source, progress=False)
    sampled, _ = binding.coordinates.constrain(free)
    with cmdstanpy.disable_logging():
        return np.array(
            [program.log_prob(binding.inits(x), binding.data, sig_figs=18).iloc[0, 0] for x in sampled]
        )
