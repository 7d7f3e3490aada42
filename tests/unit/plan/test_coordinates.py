"""The sampled coordinates have the right Jacobian, and reach only possible matrices."""

import cases
import numpy as np
import pytest

from semsyntax.plan.coordinates import Coordinates


@pytest.mark.parametrize("name", ["covariances_only", "cycle_of_covariances", "mimic", "inequalities"])
def test_jacobian_of_correlations_and_centring(name):
    coordinates = Coordinates(cases.small(name)._plan)
    sampled, _ = coordinates.constrain(np.random.default_rng(0).uniform(0.1, 0.9, len(coordinates.lower)))
    steps = 1e-6 * np.eye(len(sampled))
    jacobian = (
        coordinates.expand(sampled + steps).stated - coordinates.expand(sampled - steps).stated
    ) / 2e-6
    assert coordinates.expand(sampled).log_jacobian == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-6)


def test_any_coordinates_give_a_positive_definite_matrix_with_the_zeros():
    plan = cases.small("cycle_of_covariances")._plan
    (found,) = plan.covariance_sets
    coordinates = Coordinates(plan)
    sampled, _ = coordinates.constrain(np.random.default_rng(0).uniform(-2, 2, (500, 12)))
    stated = coordinates.expand(sampled).stated
    matrices = np.tile(np.eye(4), (500, 1, 1))
    matrices[:, *np.transpose(found.pairs)] = stated[:, found.parameters]
    assert np.linalg.eigvalsh(matrices, "L").min() > 0
