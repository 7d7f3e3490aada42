"""Simulation-based calibration passes, and catches an error that is planted."""

from types import SimpleNamespace

import calibration
import numpy as np
import pytest
from scipy import stats

import semsyntax as ss
from semsyntax.families.normal.stan import shared as shared_continuous


def ranks_right_and_narrow(fit, data):
    """The truth's ranks among the draws, and among the same draws with 30% less spread."""
    plan, draws = fit._posterior.plan, fit._posterior.flat
    narrow = SimpleNamespace(plan=plan, flat=0.7 * draws + 0.3 * draws.mean(axis=0))
    planted = calibration.ranks(SimpleNamespace(_posterior=narrow), data)["rank"]
    return calibration.ranks(fit, data).assign(narrow=planted)


@pytest.fixture(scope="module")
def table():
    tasks = {name: calibration.task(name) for name in calibration.STUDIES}
    return ss.fit_many(tasks, 8, collect=ranks_right_and_narrow, random_seed=1, progress=False)


def pooled_p(table, column):
    """Eight fits say little of one quantity, so this pools all. Only the fits are independent.

    If the ranks are uniform, their normal scores have a mean of 0 and a mean square of 1.
    """
    jitter = np.random.default_rng(0).random(len(table))
    z = stats.norm.ppf((table[column] + jitter) / (calibration.DRAWS + 1))
    by_fit = table.assign(z=z, excess=z**2 - 1).groupby(["task", "replication"])[["z", "excess"]].mean()
    return 2 * stats.ttest_1samp(by_fit, 0).pvalue.min()


def test_calibration(table):
    found = calibration.verdicts(table)
    assert (found.fits == 8).all() and found.p.min() > 0.001
    assert pooled_p(table, "rank") > 0.001


def test_calibration_catches_posteriors_that_are_too_narrow(table):
    assert pooled_p(table, "narrow") < 0.001


def test_calibration_catches_a_dropped_jacobian(monkeypatch):
    def without_jacobian(*arguments, bind=shared_continuous.bind):
        binding = bind(*arguments)
        binding.data["has_loops"] = [0]  # which leaves out |det(I − B)|
        return binding

    assert calibration.verdicts(calibration.calibrate(["feedback"], 30)).p.item() > 0.001
    monkeypatch.setattr(shared_continuous, "bind", without_jacobian)
    assert calibration.verdicts(calibration.calibrate(["feedback"], 30)).p.item() < 0.001
