"""From the parameter table to the equations that are fitted, with their structure."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from semsyntax.algebra.formula import Formula
from semsyntax.analysis.composites import rewrite_composites
from semsyntax.analysis.constraints import Inequality, apply_constraints
from semsyntax.analysis.structure import Structure, analyze
from semsyntax.data.sample import Sample
from semsyntax.errors import ModelSyntaxError, SemError
from semsyntax.table.roles import Roles
from semsyntax.table.rows import ParameterTable, Row


@dataclass(frozen=True)
class BlockEquations:
    roles: Roles
    reported: tuple[Row, ...]  # one for each table row
    working: tuple[Row, ...]  # what the likelihood uses: the same but for composites and scaling factors
    structure: Structure


@dataclass(frozen=True)
class Equations:
    """A row whose value varies has a key. Keys with a formula follow from the others."""

    blocks: tuple[BlockEquations, ...]
    solved: dict[str, Formula]  # by equality constraints
    composed: dict[str, Formula]  # for composites
    inequalities: tuple[Inequality, ...]


def build_equations(table: ParameterTable, samples: Sequence[Sample], rules_of_format_1: bool) -> Equations:
    """`samples` has each block's data; it is empty without data."""
    _refuse_other_families(table)
    incomplete = [sample.incomplete for sample in samples] or [()] * len(table.roles)
    splits = _split_variables(table)
    modelled = [
        _models_covariates(roles, {*lacking, *split})
        for roles, lacking, split in zip(table.roles, incomplete, splits, strict=True)
    ]
    leaders: dict[int, str] = {}

    def keyed(row: Row) -> Row:
        roles = table.roles[row.block - 1]
        if row.exo and row.op == "~1" and row.level == 1 and row.lhs in splits[row.block - 1]:
            return replace(row, value=0.0)  # its mean is on level 2
        # Moments that lavaan takes from the sample, but that we must estimate, stay marked as `exo`.
        if row.is_filled_later and (modelled[row.block - 1] if row.exo else row.lhs not in roles.composites):
            row = replace(row, free=True, exo=not row.place or not (row.prior or row.label))
        if not row.free:
            return row
        return replace(row, key=leaders.setdefault(row.tie, row.name) if row.tie else row.name)

    constrained = apply_constraints(table, [keyed(row) for row in table.rows])
    by_block: list[list[Row]] = [[] for _ in table.roles]
    for row in constrained.rows:
        by_block[row.block - 1].append(row)

    blocks, composed = [], dict[str, Formula]()
    for rows, roles, lacking, split in zip(by_block, table.roles, incomplete, splits, strict=True):
        rows, dropped = _without_impossible_covariances(rows)
        reported, working = rewrite_composites(rows, roles, composed) if roles.composites else (rows, rows)
        working = [row for row in working if row.op != "~*~"]
        structure = analyze(working, roles, dropped, bool(lacking), split)
        blocks.append(BlockEquations(roles, tuple(reported), tuple(working), structure))
    return Equations(tuple(blocks), constrained.solved, composed, tuple(constrained.inequalities))


def _refuse_other_families(table: ParameterTable) -> None:
    ordinal = {row.block for row in table.rows if row.op == "|"}
    if 0 < len(ordinal) < len(table.roles):
        raise SemError("Ordinal variables in only some of the groups are not supported.")
    for row in table.rows:
        if row.op == "~*~" and row.value != 1:
            raise row.error(
                f"Setting the scaling factor '{row.term}' is not supported: the model is on lavaan's theta "
                f"scale, where it follows from '{row.lhs} ~~ {row.lhs}'. Fix or free that."
            )
        if (
            row.op == "|"
            and row.lhs in table.roles[row.block - 1].covariates + table.roles[row.block - 1].components
        ):
            raise row.error(
                f"Thresholds for a covariate or a component, such as '{row.lhs}', are not supported."
            )


def _split_variables(table: ParameterTable) -> list[tuple[str, ...]]:
    """By block, the observed variables that its group has on both levels."""
    if not table.has_levels:
        return [()] * len(table.roles)
    found = []
    for within, between in zip(table.roles[::2], table.roles[1::2], strict=True):
        for name in (
            *set(within.latent) & set(between.observed),
            *set(within.observed) & set(between.latent),
        ):
            raise ModelSyntaxError(
                f"'{name}' is latent on one level and observed on the other.", table.mentions[name]
            )
        found += [tuple(name for name in within.observed if name in between.observed)] * 2
        if not found[-1]:
            raise SemError("A two-level model needs an observed variable that is on both levels.")
    return found


def _models_covariates(roles: Roles, incomplete: Collection[str]) -> bool:
    """They cannot be conditioned on if incomplete or split, or if a composite needs their moments."""
    predicted = set(roles.composites) - set(roles.exogenous_factors)
    return bool(predicted or set(roles.covariates).intersection(incomplete))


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
