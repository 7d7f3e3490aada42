"""From the parameter table to the equations that are fitted, with their structure."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from semsyntax.data.sample import Sample
from semsyntax.frontend.algebra.formula import Formula
from semsyntax.frontend.analysis.composites import rewrite_composites
from semsyntax.frontend.analysis.constraints import Inequality, apply_constraints
from semsyntax.frontend.analysis.covariates import (
    given_complete_covariates,
    product_regressions,
    with_free_means,
)
from semsyntax.frontend.analysis.structure import Structure, analyze
from semsyntax.frontend.table.roles import Names, Roles
from semsyntax.frontend.table.rows import ParameterTable, Row


@dataclass(frozen=True)
class BlockEquations:
    roles: Roles
    reported: tuple[Row, ...]  # one for each table row
    working: tuple[Row, ...]  # what the likelihood uses: the same but for composites, covariates and scales
    added: tuple[
        Row, ...
    ]  # the parameters among those that the table lacks; see frontend/analysis/covariates.py
    structure: Structure

    @cached_property
    def rows(self) -> list[Row]:
        """The table's rows, with the added ones in place of any of the same name."""
        return list({row.name: row for row in self.reported + self.added}.values())


@dataclass(frozen=True)
class Equations:
    """A row whose value varies has a key. Keys with a formula follow from the others."""

    blocks: tuple[BlockEquations, ...]
    solved: dict[str, Formula]  # by equality constraints
    composed: dict[str, Formula]  # for composites and covariates
    inequalities: tuple[Inequality, ...]
    rules_of_format_1: bool  # see TableOptions


def build_equations(
    table: ParameterTable, samples: Sequence[Sample], splits: Sequence[Names], rules_of_format_1: bool
) -> Equations:
    """Turn the parameter table into the equations that are fitted.

    `samples` has each block's data, and is empty without data. `splits` has each block's observed variables
    that also have a part on another level.
    """
    _refuse_scaling_factors(table)
    modelled = _modelled_covariates(table, samples, splits, rules_of_format_1)
    by_block = _by_block(table.rows)
    if not rules_of_format_1:
        by_block = list(map(with_free_means, by_block, table.roles, splits, strict=True))
    leaders: dict[int, str] = {}

    def keyed(row: Row) -> Row:
        roles = table.roles[row.block - 1]
        if row.exo and row.op == "~1" and row.level == 1 and row.lhs in splits[row.block - 1]:
            return replace(row, value=0.0)  # its mean is on level 2
        # Moments that lavaan takes from the sample, but that we must estimate, stay marked as `exo`.
        of_modelled = row.lhs in modelled[row.block - 1] or row.rhs in modelled[row.block - 1]
        if row.is_filled_later and (of_modelled if row.exo else row.lhs not in roles.composites):
            row = replace(row, free=True, exo=not row.place or not (row.prior or row.label))
        if not row.free:
            return row
        return replace(row, key=leaders.setdefault(row.tie, row.name) if row.tie else row.name)

    constrained = apply_constraints(table, [keyed(row) for rows in by_block for row in rows])
    blocks, composed = [], dict[str, Formula]()
    for b, (rows, roles) in enumerate(zip(_by_block(constrained.rows), table.roles, strict=True)):
        rows, dropped = _without_impossible_covariances(rows)
        reported, working, added = rows, rows, list[Row]()
        if modelled[b] and (complete := [name for name in roles.covariates if name not in modelled[b]]):
            reported, working, added = given_complete_covariates(
                rows, modelled[b], complete, samples[b], composed
            )
        if roles.composites:
            with_moments, working = rewrite_composites(working, roles, composed)
            of_composites = {row.name: row for row in with_moments if row.lhs in roles.composites}
            reported = [of_composites.get(row.name, row) for row in reported]
        products = [] if rules_of_format_1 else list(product_regressions(rows, roles))
        working = [row for row in working if row.op != "~*~"] + products
        structure = analyze(working, roles, dropped, bool(samples and samples[b].incomplete), splits[b])
        blocks.append(BlockEquations(roles, tuple(reported), tuple(working), (*added, *products), structure))
    inequalities = tuple(constrained.inequalities)
    return Equations(tuple(blocks), constrained.solved, composed, inequalities, rules_of_format_1)


def _by_block(rows: Sequence[Row]) -> list[list[Row]]:
    return [list(own) for _, own in groupby(rows, lambda row: row.block)]


def _modelled_covariates(
    table: ParameterTable, samples: Sequence[Sample], splits: Sequence[Names], rules_of_format_1: bool
) -> list[Names]:
    """By block, the covariates that cannot be conditioned on.

    Those are the ones that are on two levels or lack values in any group, and all where a composite needs
    their moments.
    """
    by_block = _by_block(table.rows)
    incomplete: dict[int, set[str]] = defaultdict(set)  # by level
    for rows, sample in zip(by_block, samples, strict=False):
        incomplete[rows[0].level].update(sample.incomplete)
    found = []
    for b, (rows, roles, split) in enumerate(zip(by_block, table.roles, splits, strict=True)):
        lacking = set(samples[b].incomplete) if rules_of_format_1 and samples else incomplete[rows[0].level]
        own = tuple(name for name in roles.covariates if name in lacking or name in split)
        # Without data there are no moments to condition on.
        all_or_none = rules_of_format_1 or not samples
        has_predicted_composite = set(roles.composites) - set(roles.exogenous_factors)
        if not any(row.exo for row in rows):  # under fixed_x=False
            own = ()
        elif has_predicted_composite or (own and all_or_none):
            own = roles.covariates
        found.append(own)
    return found


def _without_impossible_covariances(rows: list[Row]) -> tuple[list[Row], tuple[str, ...]]:
    """Fixes at zero the automatic covariances that a zero variance rules out, and names them."""
    variances = [row for row in rows if row.kind == "variance"]
    for row in variances:
        if row.value is not None and row.value < 0:
            raise row.error(f"The variance of '{row.lhs}' cannot be negative.")
    composites = {
        row.lhs for row in rows if row.op == "<~"
    }  # `c ~~ 0*c` says only that it has no disturbance
    zero = {row.lhs for row in variances if row.is_zero} - composites
    kept, dropped = [], []
    for row in rows:
        constant = [name for name in (row.lhs, row.rhs) if name in zero]
        if row.kind == "covariance" and constant and not row.is_zero:
            if row.place or row.tie or row.value:
                raise row.error(
                    f"'{row.term}' is impossible, because the residual variance of '{constant[0]}' is 0."
                )
            dropped.append(row.term)
            row = replace(row, free=False, value=0.0, key="")
        kept.append(row)
    return kept, tuple(dropped)


def _refuse_scaling_factors(table: ParameterTable) -> None:
    for row in table.rows:
        if row.op == "~*~" and row.value != 1:
            raise row.error(
                f"Setting the scaling factor '{row.term}' is not supported: the model is on lavaan's theta "
                f"scale, where it follows from '{row.lhs} ~~ {row.lhs}'. Fix or free that."
            )
