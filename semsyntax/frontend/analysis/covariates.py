"""What a block's covariates need beyond lavaan's table: means, a model where they lack values, and products.

Rows that are added here are parameters of the likelihood, but have no place in the reported table.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations_with_replacement
from typing import NamedTuple

from semsyntax.data.sample import Sample
from semsyntax.frontend.algebra.formula import Formula, Leaf, add, combine, multiply, subtract
from semsyntax.frontend.analysis.constraints import value_of
from semsyntax.frontend.analysis.graph import descendants
from semsyntax.frontend.table.roles import Roles
from semsyntax.frontend.table.rows import Row


class Rewritten(NamedTuple):
    """One block's rows as they are reported, as the likelihood uses them, and the parameters added."""

    reported: list[Row]
    working: list[Row]
    added: list[Row]


def with_free_means(rows: Sequence[Row], roles: Roles, split: Collection[str]) -> list[Row]:
    """Free the means that `growth` fixes at zero unasked, of observed variables that are not outcomes.

    That default is meant for the repeated measures. `split` has the variables that are on two levels.
    """
    predictors = {row.source for row in rows if row.is_path}
    outcomes = {row.target for row in rows if row.is_path} - predictors
    with_thresholds = {row.lhs for row in rows if row.op == "|"}
    covariates = set(roles.observed) - set(roles.indicators) - outcomes - with_thresholds
    if rows[0].level == 1:
        covariates -= set(split)  # their means are on level 2
    return [
        replace(row, free=True, value=None)
        if row.op == "~1" and row.lhs in covariates and row.is_zero and not row.place
        else row
        for row in rows
    ]


def regress_on_complete_covariates(
    rows: Sequence[Row],
    modelled: Sequence[str],
    complete: Sequence[str],
    sample: Sample,
    formulas: dict[str, Formula],
) -> Rewritten:
    """Regress the `modelled` covariates x on the `complete` ones z, which stay conditioned on.

    The means of x remain parameters. With slopes b and residuals e, the rest follows and is added to
    `formulas`: Cov(x, z) = b Cov(z), Cov(x) = Cov(e) + b Cov(z, x), and the intercepts are E(x) - b E(z).
    """
    complete_sample = sample.select(tuple(complete))
    slopes = {x: [_added_row(rows[0], x, "~", z, exo=True) for z in complete] for x in modelled}
    residuals = [
        _added_row(rows[0], first, "~~", second, exo=True)
        for first, second in combinations_with_replacement(modelled, 2)
    ]

    def slopes_times(x: str, moments: Sequence[float]) -> Formula:
        return combine(zip(moments, map(value_of, slopes[x]), strict=True))

    def covariance_key(first: str, second: str) -> str:
        return f"total cov {' '.join(sorted((first, second)))}{rows[0].suffix}"

    for x in modelled:
        for z, covariances in zip(complete, complete_sample.cov.tolist(), strict=True):
            formulas[covariance_key(x, z)] = slopes_times(x, covariances)
    for residual in residuals:
        explained = (
            multiply(value_of(slope), Leaf(covariance_key(residual.rhs, slope.rhs)))
            for slope in slopes[residual.lhs]
        )
        formulas[covariance_key(residual.lhs, residual.rhs)] = add(value_of(residual), *explained)

    reported = []
    working = []
    for row in rows:
        if row.op == "~~" and (row.lhs in modelled or row.rhs in modelled):
            reported.append(replace(row, key=covariance_key(row.lhs, row.rhs)))
            continue
        reported.append(row)
        if row.op == "~1" and row.lhs in modelled:
            key = f"intercept {row.lhs}{row.suffix}"
            formulas[key] = subtract(value_of(row), slopes_times(row.lhs, complete_sample.mean.tolist()))
            row = replace(row, free=False, value=None, key=key)
        working.append(row)
    added = [*chain.from_iterable(slopes.values()), *residuals]
    return Rewritten(reported, working + added, added)


def product_regressions(rows: Sequence[Row], roles: Roles) -> Iterator[Row]:
    """Yield rows that regress each product with an outcome in it on the predictors that it does not cause.

    lavaan leaves such a product uncorrelated with everything, even with its own factors. The regression
    gives it those covariances, and leaves the estimates of every other equation as they were.
    """
    paths = [row for row in rows if row.is_path and not row.is_zero]
    outcomes = {row.lhs for row in rows if row.op == "~"}
    products = [name for name in roles.observed if ":" in name and outcomes.intersection(name.split(":"))]
    arrows = [(row.source, row.target) for row in paths]
    caused = {name: {name, *descendants(name, arrows)} for name in products}
    unsuitable = {*roles.components, *(row.lhs for row in rows if row.op == "|")}
    predictors = {row.rhs for row in rows if row.op == "~"}
    predictors |= {factor for name in products for factor in name.split(":")}
    written = {frozenset((row.lhs, row.rhs)) for row in rows}
    waiting = sorted(products, key=lambda name: -len(caused[name]))
    while waiting:
        excluded = unsuitable.union(*(caused[name] for name in waiting))
        product = waiting.pop(0)
        for name in roles.observed:
            if name in predictors and name not in excluded and frozenset((product, name)) not in written:
                yield _added_row(rows[0], product, "~", name, exo=False)


def _added_row(sibling: Row, lhs: str, op: str, rhs: str, exo: bool) -> Row:
    """Return a free row in the block of `sibling`, with its name as its key."""
    row = Row(lhs, op, rhs, exo=exo, block=sibling.block, group=sibling.group, level=sibling.level)
    return replace(row, key=row.name)
