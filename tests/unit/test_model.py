"""What fit() refuses before it does any work."""

import cases
import pytest

import semsyntax as ss


@pytest.mark.parametrize(
    "options",
    [{"draws": 0}, {"chains": 1.5}, {"random_seed": -1}, {"backend": "bugs"}, {"cores": 0}, {"tune": -1}],
)
def test_bad_settings(options):
    with pytest.raises(ss.SemError, match=f"{next(iter(options))} must be"):
        cases.small("regression").fit(**options)


def test_no_data():
    with pytest.raises(ss.SemError, match="no data"):
        ss.Model("y ~ x").fit()
