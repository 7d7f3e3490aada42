"""What every model family must do. A new family needs an entry in EXAMPLES, and gets these tests by that."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
import pytest
from densities import points, stan_density
from fit_results import RESULTS
from matplotlib.figure import Figure
from scipy import stats

import semsyntax as ss
from semsyntax.families.registry import FAMILIES
from semsyntax.numeric.density import Density
from semsyntax.numeric.likelihood import Likelihood


@dataclass(frozen=True)
class Example:
    """A model with a variable y1 and a label k, whose likelihood has a closed form, and its true values."""

    syntax: str
    values: dict
    refused: set  # the names in RESULTS that the family does not give
    options: dict = field(default_factory=dict)  # of both simulate() and Model
    design: dict = field(default_factory=dict)  # of simulate() alone
    backends: tuple = ("stan", "jags")
    method: str | None = None  # one that Stan computes itself, if by default it samples a stand-in


EXAMPLES = {
    "continuous": Example(
        "f =~ y1 + k*y2 + y3 + y4\nf ~ x",
        {"k": 1.3, "loading": 0.7, "f ~ x": 0.5, "variance": 0.6, "y3 ~ 1": 2},
        {"table_checks", "icc"},
    ),
    "ordinal": Example(
        "f =~ y1 + k*y2 + y3\ny4 ~ f",
        {"k": 1.2, "loading": 0.8, "y4 ~ f": 0.7, "y1 | t1": -1, "y1 | t2": 0.2},
        {"conditional criteria", "icc"},
        {"ordered": {"y1": 3, "y2": 3, "y3": 2, "y4": 3}, "std_lv": True},
        backends=("stan",),  # JAGS would take minutes; statistical/test_ordinal.py compares it with Stan
        method="quadrature",
    ),
    "two_level": Example(
        "level: 1\nf =~ y1 + k*y2 + y3\nf ~ x\nlevel: 2\ny1 ~ w\ny1 ~~ y1",
        {"k": 1.3, "loading": 0.7, "regression": 0.5, "variance": 0.6},
        {"table_checks", "modification_indices"},
        {"cluster": "school"},
        {"clusters": 80},
    ),
}
each_family = pytest.mark.parametrize("family", FAMILIES)


@cache
def data_of(family):
    example = EXAMPLES[family]
    arguments = example.options | example.design
    return ss.simulate(example.syntax, 400, values=example.values, random_seed=1, **arguments)


@cache
def model_of(family):
    return ss.Model(EXAMPLES[family].syntax, data_of(family), **EXAMPLES[family].options)


@cache
def fit_of(family, backend="stan"):
    return model_of(family).fit(backend, draws=500, random_seed=1)


def test_every_family_has_an_example():
    assert EXAMPLES.keys() == FAMILIES.keys()


@each_family
def test_exactly_one_family_applies(family):
    table = model_of(family)._specification.table
    assert [name for name, other in FAMILIES.items() if other.applies(table)] == [family]


@each_family
def test_the_shared_program_has_numpys_density(family):
    fit = model_of(family).fit(method=EXAMPLES[family].method, draws=500, random_seed=1)
    density = Density(fit._posterior.plan, exact=True)  # whose plan has the sampler's choices, such as a grid
    free, stan = points(density), FAMILIES[family].stan
    binding = stan.bind_shared(density.plan, density.coordinates)
    assert binding.source == stan.shared_source
    np.testing.assert_allclose(stan_density(binding, free), density(free), rtol=0, atol=1e-7)


@each_family
def test_pointwise_terms_sum_to_the_total(family):
    posterior = fit_of(family)._posterior
    values, units = posterior.flat[::500], EXAMPLES[family].design.get("clusters", len(data_of(family)))
    (likelihood,) = Likelihood.of(posterior.plan).groups
    terms = likelihood.pointwise(values)
    assert terms.shape == (len(values), units)
    np.testing.assert_allclose(terms.sum(axis=-1), likelihood.log_density(values), rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("family", "backend"),
    [(family, backend) for family, example in EXAMPLES.items() for backend in example.backends],
)
def test_known_values_are_recovered(family, backend):
    fit = fit_of(family, backend)
    plan, draws = fit._posterior.plan, fit._posterior.flat
    truth = np.array(
        [data_of(family).attrs["truth"][parameter.cell.row.name] for parameter in plan.parameters]
    )
    errors, cov = draws.mean(axis=0) - truth, np.cov(draws.T)
    assert fit.converged and np.sqrt(np.diag(cov)).max() < 0.35  # a posterior that is vague covers anything
    assert np.abs(errors / np.sqrt(np.diag(cov))).max() < 3.5
    assert stats.chi2.sf(errors @ np.linalg.solve(cov, errors), len(truth)) > 0.001


def test_every_result_of_a_fit_is_listed():
    public = {name for name in vars(ss.Fit) if not name.startswith("_")}
    assert {result.member for result in RESULTS.values()} == public


@each_family
@pytest.mark.parametrize("name", RESULTS)
def test_a_result_is_given_or_refused_by_name(family, name, tmp_path):
    result, arguments = RESULTS[name], (fit_of(family), data_of(family), tmp_path)
    if name in EXAMPLES[family].refused:
        assert result.words, "every family must give this"
        with pytest.raises(ss.SemError, match=result.words):
            result.of(*arguments)
        return
    found = result.of(*arguments)
    if isinstance(found, Figure):
        assert found.axes
    elif name == "left_out":
        assert found.empty
    elif isinstance(found, str | bytes):
        assert found
    elif isinstance(found, float):
        assert np.isfinite(found)
    else:
        assert np.isfinite(pd.DataFrame(found).select_dtypes("number")).any(axis=None)


@each_family
def test_a_saved_fit_loads_with_the_same_results(family, tmp_path):
    """Also where the original has given some results before."""
    fit_of(family).report(tmp_path / "report.html")
    fit_of(family).save(tmp_path / "fit.nc")
    fits, data = (ss.load(tmp_path / "fit.nc"), fit_of(family)), data_of(family)
    for name, result in RESULTS.items():
        if name in {*EXAMPLES[family].refused, "save", "report"} or result.member.startswith("plot_"):
            continue  # files and figures are made from the other results
        loaded, original = (result.of(fit, data, tmp_path) for fit in fits)
        if isinstance(original, pd.DataFrame | pd.Series):
            pd.testing.assert_frame_equal(pd.DataFrame(loaded), pd.DataFrame(original), obj=name)
        else:
            assert loaded == original, name
