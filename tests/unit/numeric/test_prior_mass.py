"""The mass that constraints leave of a prior, against a closed form."""

import math
from itertools import pairwise

import numpy as np

import semsyntax as ss
from semsyntax.numeric.prior_mass import log_prior_mass


def test_the_prior_mass_of_a_long_order():
    names = [f"b{k}" for k in range(9)]
    text = (
        "y ~ " + " + ".join(f"{b}*x{b}" for b in names) + "".join(f"; {a} < {b}" for a, b in pairwise(names))
    )
    plan = ss.Model(text + "; y ~~ 1*y", priors="blavaan")._plan.with_plain_coordinates()
    value, error = log_prior_mass(plan, np.random.default_rng(0))
    assert abs(value + math.lgamma(10)) < 4 * error < 0.5
