"""The options that shape the parameter table, and their checks."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from semsyntax.errors import SemError, listing, suggestion

# By lavaan's name for a set of parameters: their class, and whether their left side must be latent.
EQUAL_SETS: dict[str, tuple[str, bool | None]] = {
    "loadings": ("loading", None),
    "composite.weights": ("weight", None),
    "intercepts": ("intercept", False),
    "means": ("intercept", True),
    "thresholds": ("threshold", None),
    "regressions": ("regression", None),
    "residuals": ("variance", False),
    "residual.covariances": ("covariance", False),
    "lv.variances": ("variance", True),
    "lv.covariances": ("covariance", True),
}
_SYNONYMS = {"all": tuple(EQUAL_SETS), "none": (), "": (), "composite.loadings": ("composite.weights",)}
SMALL_SD = 0.1


@dataclass(frozen=True)
class TableOptions:
    """The options that shape the parameter table. Most are lavaan's, with `_` in place of `.`."""

    kind: str = "sem"
    std_lv: bool = False
    orthogonal: bool = False
    fixed_x: bool | None = None  # None means True
    groups: tuple[str, ...] = ()
    group_equal: frozenset[str] = frozenset()
    group_partial: tuple[str, ...] = ()
    wiggle: Mapping[str, float] = field(default_factory=dict)  # the SD, by set of parameters or by label
    categories: Mapping[str, int] = field(default_factory=dict)  # how many each ordered variable has
    cross_loadings: float | None = None  # the SD of their small-variance prior; None adds no rows
    residual_correlations: float | None = None  # the same for residual correlations
    # True for a fit saved in format 1, whose draws belong to the covariate models and priors of release 0.2.
    rules_of_format_1: bool = False

    def __post_init__(self) -> None:
        if self.kind not in ("cfa", "sem", "growth"):
            raise SemError(f"kind must be 'cfa', 'sem' or 'growth', not {self.kind!r}.")
        for option in ("std_lv", "orthogonal", "fixed_x"):
            value = getattr(self, option)
            if value not in (True, False) and not (option == "fixed_x" and value is None):
                raise SemError(f"{option} must be True or False, not {value!r}.")


def strings(option: str, value: Any) -> tuple[str, ...]:
    """Check an option that takes one string or several, and return them as a tuple."""
    if value is None:
        return ()
    items = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(item, str) for item in items):
        raise SemError(f"{option} must be a string or a list of strings, not {value!r}.")
    return items


def equal_sets(group_equal: Any) -> frozenset[str]:
    """Check the option `group_equal`, and return the keys of EQUAL_SETS that it names."""
    names: set[str] = set()
    for choice in strings("group_equal", group_equal):
        names.update(_SYNONYMS.get(choice, (choice,)))
    if unknown := names - EQUAL_SETS.keys():
        name = min(unknown)
        hint = suggestion(name, EQUAL_SETS) or f" The choices are {listing(list(EQUAL_SETS), 10)}."
        raise SemError(f"group_equal has no choice {name!r}.{hint}")
    return frozenset(names)


def wiggle_sds(wiggle: Any, wiggle_sd: Any) -> dict[str, float]:
    """Check the options of approximate invariance, and return the prior SD for each name in `wiggle`."""
    names = strings("wiggle", wiggle)
    if wiggle_sd is not None and not names:
        raise SemError("wiggle_sd needs wiggle, which says what may differ between groups.")
    if wiggle_sd is None:
        wiggle_sd = SMALL_SD
    is_list = isinstance(wiggle_sd, Iterable) and not isinstance(wiggle_sd, str)
    sds = list(wiggle_sd) if is_list else [wiggle_sd] * len(names)
    if len(sds) != len(names):
        raise SemError(f"wiggle_sd must be one number, or one for each of the {len(names)} in wiggle.")
    return {name: _positive("wiggle_sd", sd) for name, sd in zip(names, sds, strict=True)}


def small_sd(option: str, value: Any) -> float | None:
    """Check an option that adds small-variance priors, and return their SD, or None if it is off."""
    if value is None or value is False:
        return None
    return SMALL_SD if value is True else _positive(option, value)


def _positive(option: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise SemError(f"{option} must be a positive number, not {value!r}.")
    return float(value)
