"""The command line keeps up with the options of Model and fit()."""

import semsyntax as ss
from semsyntax.cli.arguments import MODEL, SAMPLING
from semsyntax.model import _keywords


def test_every_option_has_a_flag():
    assert set(_keywords(ss.Model)) - set(MODEL) == {"data", "sample_cov", "sample_mean", "sample_nobs"}
    assert set(_keywords(ss.Model.fit)) - {*SAMPLING, *MODEL} == {
        "backend",
        "random_seed",
        "progress",
        "program",
    }
