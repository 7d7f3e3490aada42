"""A code for missing is never fitted as a number unasked, and ordinary values are never taken for codes."""

import cases
import numpy as np
import pandas as pd
import pytest
from surveys import answers, with_codes

import semsyntax as ss
from semsyntax.data.suspect_values import suspect_values


@pytest.mark.parametrize(
    ("column", "codes", "each"),
    [
        ("x", [-999], 25),
        ("x", [-99], 3),
        ("x", [9], 25),
        ("x", [-1], 10),
        ("y", [9], 1),
        ("y", [8, 9], 5),
        ("y", [97, 98, 99], 1),
        ("y", [77, 88], 2),
        ("y", [-9, 999], 1),
        ("z", [999], 1),
        ("z", [-99.99], 2),
        ("z", [-9], 12),
        ("z", [-9999, -999], 1),
        ("age", [99], 8),
        ("age", [-1], 8),
        ("age", [-9], 1),
    ],
)
def test_a_code_is_named_and_either_option_settles_it(column, codes, each):
    frame, model = with_codes(column, codes, each), "y ~ x + z + age"
    with pytest.raises(
        ss.SemError, match=f"'{column}' holds {codes[0]}.*missing_codes=.*real_values="
    ) as caught:
        ss.Model(model, frame)
    assert str({column: codes}) in str(caught.value)
    as_missing, as_real = (
        ss.Model(model, frame, **{option: {column: codes}})._specification.dataset.cases()[column]
        for option in ("missing_codes", "real_values")
    )
    assert as_missing.isna().sum() == as_real.isin(codes).sum() == each * len(codes)


@pytest.mark.parametrize("form", [str, "category", pd.CategoricalDtype(ordered=True), "float32", "Int64"])
def test_a_code_is_not_one_more_category(form):
    frame = with_codes("y", [-99], 3).astype({"y": form})
    with pytest.raises(ss.SemError, match="'y' holds -99"):
        ss.Model("y ~ x", frame, ordered=["y"])
    assert (ss.Model("y ~ x", frame, ordered=["y"], missing_codes=-99).table.op == "|").sum() == 4


def test_a_code_in_single_precision():
    frame = with_codes("z", [-99.99], 4).astype({"z": "float32"})
    with pytest.raises(ss.SemError, match=r"holds -99\.99,"):
        ss.Model("z ~ y", frame)
    assert ss.Model("z ~ y", frame, missing_codes=-99.99)._specification.dataset.cases().z.isna().sum() == 4


N = 300
ORDINARY = {
    "counts": lambda rng: rng.negative_binomial(0.5, 0.3, N),
    "long_tailed_counts": lambda rng: np.append(rng.negative_binomial(0.3, 0.03, N), 99),
    "counts_with_a_nine": lambda rng: np.append(rng.poisson(1, N), 9),
    "incomes": lambda rng: np.append(np.exp(rng.normal(7, 1, N)).round(), [999, 9999, 250_000]),
    "ages": lambda rng: np.append(rng.integers(18, 90, N), [97, 98, 99]),
    "students": lambda rng: np.append(rng.integers(18, 25, N), 77),
    "outliers": lambda rng: np.append(rng.normal(size=N), [9, -9, 40, 1000]),
    "rounded_scores": lambda rng: rng.normal(0, 3, N).round(),
    "effect_codes": lambda rng: rng.choice([-1, 1], N),
    "contrasts": lambda rng: rng.choice([-3, -1, 1, 3], N),
    "times": lambda rng: rng.choice([0, 1, 2, 3, 9], N),
    "doses": lambda rng: rng.choice([0, 33, 66, 99], N),
    "nine_points": lambda rng: rng.integers(1, 10, N),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_values_pass(name):
    for seed in range(20):
        assert not suspect_values(ORDINARY[name](np.random.default_rng(seed)).astype(float), True)


def test_the_shipped_data_pass():
    for path in (cases.ROOT / "examples" / "data").glob("*.csv"):
        for name, column in pd.read_csv(path).select_dtypes("number").items():
            assert not suspect_values(column.dropna().to_numpy(float), False), (path, name)


def test_only_fitted_rows_and_columns_count():
    frame = answers().assign(z=-999)
    frame.loc[frame.site == "south", "x"] = np.resize([1, 2, -999], len(frame) // 2)
    assert ss.Model("y ~ x", frame, group="site", groups=["north"]).groups == ["north"]
    with pytest.raises(ss.SemError, match="'x' holds -999"):
        ss.Model("y ~ x", frame, group="site")


def test_a_cluster_counts_once():
    frame = answers().assign(team=lambda d: d.index // 10)
    frame["age"] = np.append(np.arange(30, 59), 88)[frame.team]
    model = ss.Model("level: 1\ny ~ x\nlevel: 2\ny ~ age", frame, cluster="team")
    assert model._specification.dataset.cases().age.max() == 88
