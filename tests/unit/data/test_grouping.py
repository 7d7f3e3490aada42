"""Mistakes in the groups are named."""

import cases
import pytest

import semsyntax as ss

MODEL = "f =~ u1 + u2 + u3\nf ~ x"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"group": "sit"}, "Did you mean 'site'"),
        ({"group": "site", "groups": ["nort", "south"]}, "Did you mean 'north'"),
        ({"groups": ["north", "south"]}, "needs group="),
        ({"group": "u4"}, "more cases than 1 in group"),
    ],
)
def test_bad_groups(options, words):
    with pytest.raises(ss.SemError, match=words):
        ss.Model(MODEL, cases.simulated(), **options)
