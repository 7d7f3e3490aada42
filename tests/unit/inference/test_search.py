"""The search starts where it is told to, and finds the highest mode and its curvature."""

import cases
import numpy as np
import pytest
from scipy import optimize

import semsyntax as ss
from semsyntax.backends import BACKENDS
from semsyntax.backends.request import Settings, Timer
from semsyntax.inference.guess import first_guess
from semsyntax.inference.mode import find_mode, first_mode
from semsyntax.inference.search import search
from semsyntax.numeric.density import Density
from semsyntax.numeric.likelihood import Likelihood


def test_the_mode_is_found_on_the_branch_that_the_data_favour():
    density = Density(cases.small("nonlinear_equalities")._plan)
    guess = first_guess(density)
    for rng in map(np.random.default_rng, range(8)):
        mode, _ = search(density, guess, first_mode(density, guess, rng), rng)[0]
        assert mode.free[density.plan.of_kind("regression")].min() > 0


BFI = ss.datasets.bfi().dropna()


def at_the_mode(model):
    settings = Settings(1000, None, 4, 1, progress=False, specialize=False, max_iterations=None)
    family = model._plan.family
    sampler = family.sampler(BACKENDS["stan"], family, settings, np.random.default_rng(1), Timer())
    request = sampler.prepare(model._plan)
    values = request.coordinates.expand(request.coordinates.constrain(request.mode)[0]).values
    return float(Likelihood.of(request.plan).log_density(values))


def greatest_likelihood(frame, pattern, starts):
    """Of orthogonal factors with loadings where `pattern` has ones, by SciPy from random starts."""
    cov, rng, size = frame.cov(ddof=0).to_numpy(), np.random.default_rng(0), len(pattern)

    def misfit(point):
        loadings, residuals = point[size:].reshape(pattern.shape) * pattern, np.exp(point[:size])
        precision = np.linalg.inv(loadings @ loadings.T + np.diag(residuals))
        slope = precision - precision @ cov @ precision
        gradient = np.append(np.diag(slope) * residuals, 2 * slope @ loadings * pattern)
        return np.trace(precision @ cov) - np.linalg.slogdet(precision).logabsdet, gradient

    points = (np.append(np.zeros(size), rng.normal(0, 0.6, pattern.size)) for _ in range(starts))
    least = min(optimize.minimize(misfit, point, jac=True, method="L-BFGS-B").fun for point in points)
    return -len(frame) / 2 * (least + size * np.log(2 * np.pi))


@pytest.mark.parametrize("std_lv", [True, False])
def test_the_highest_mode_of_a_bifactor_model_is_found(std_lv):
    items = {trait: [f"{trait}{k}" for k in range(1, 6)] for trait in "ACENO"}
    every = [item for indicators in items.values() for item in indicators]
    text = "\n".join(
        f"{name} =~ {' + '.join(indicators)}" for name, indicators in {"g": every, **items}.items()
    )
    best = greatest_likelihood(
        BFI[every], np.column_stack([np.ones(25), np.repeat(np.eye(5), 5, axis=0)]), 20
    )
    assert at_the_mode(ss.Model(text, BFI, orthogonal=True, std_lv=std_lv)) > best - 1


def test_one_factor_follows_the_cluster_that_it_fits_best():
    frame = cases.two_clusters([0.6] * 6, [0.9] * 3)  # the first has the larger principal component
    model = ss.Model("f =~ " + " + ".join(frame), frame, std_lv=True)
    assert at_the_mode(model) > greatest_likelihood(frame, np.ones((9, 1)), 10) - 1


def test_metric_is_the_inverse_hessian_where_the_model_does_not_fit():
    density = Density(cases.example("cfa")._plan)
    mode = find_mode(density, first_guess(density), np.random.default_rng(0))
    a = 0.01 * np.linalg.cholesky(mode.covariance).T[:, None]
    b = a.swapaxes(0, 1)
    second = sum(i * j * density(mode.free + i * a + j * b) for i in (1, -1) for j in (1, -1)) / 4e-4
    np.testing.assert_allclose(-second, np.eye(len(second)), atol=0.1)


def test_start_values_are_used():
    density = Density(ss.Model("f =~ u1 + start(-2)*u2 + u3\nu1 ~~ start(4)*u1", cases.simulated())._plan)
    assert density.prior(first_guess(density))[0].values[[0, 2]] == pytest.approx([-2, 4])
