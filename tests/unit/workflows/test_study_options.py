"""A study with bad options is refused before any fit."""

from functools import partial

import pytest

import semsyntax as ss

TASKS = {n: partial(ss.simulate, "y ~ 0.5*x", n) for n in (30, 60)}
study = partial(ss.fit_many, replications=2, syntax="y ~ b*x\nd := 2*b", random_seed=1, progress=False)


@pytest.mark.parametrize(
    ("tasks", "options", "words"),
    [
        (TASKS, {"drws": 5}, "Did you mean 'draws'"),
        ([], {}, "one or more"),
        ("data.csv", {}, "a list or a dict"),
        ([ss.Model("y ~ x")], {}, "only the options of fit"),
        (TASKS, {"executor": 2}, "executor must be"),
    ],
)
def test_bad_studies(tasks, options, words):
    with pytest.raises(ss.SemError, match=words):
        study(tasks, **options)
