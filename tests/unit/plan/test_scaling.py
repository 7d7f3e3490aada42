"""The default prior is one distribution under every scaling of the factors."""

import cases
import numpy as np
import pytest

from semsyntax.numeric.density import Density
from semsyntax.numeric.prior_draws import draw_prior
from semsyntax.numeric.prior_mass import log_prior_mass
from semsyntax.plan.build import with_anchors
from semsyntax.plan.scaling.anchors import variance_anchors
from semsyntax.plan.scaling.rescaling import convert


@pytest.mark.parametrize("name", ["mimic", "second_order", "missing_in_groups", "latent_loop", "two_blocks"])
def test_the_density_under_markers_is_that_under_variances_times_the_jacobian(name):
    """So a printed program, which keeps the user's markers, has the posterior of a default fit."""
    markers = cases.small(name)._plan.with_plain_coordinates()
    variances = with_anchors(markers, variance_anchors(markers)).with_plain_coordinates()
    assert variances.anchors != markers.anchors

    def log_prior(plan, stated):
        density = Density(plan)
        free = density.coordinates.unconstrain(density.coordinates.centred(stated))
        mass, _ = log_prior_mass(plan, np.random.default_rng(0))
        return density.prior(free)[1] - density.coordinates.constrain(free)[1] - mass

    for point in draw_prior(variances, 3, np.random.default_rng(1)):
        steps = 1e-6 * np.diag(np.abs(point))
        moves = convert(point + steps, variances, markers) - convert(point - steps, variances, markers)
        jacobian = np.linalg.slogdet(moves / (2 * np.diag(steps))[:, None]).logabsdet
        mirror_images = len(markers.anchors) * np.log(2)
        expected = log_prior(variances, point) - jacobian + mirror_images
        assert log_prior(markers, convert(point, variances, markers)) == pytest.approx(expected, abs=1e-3)
