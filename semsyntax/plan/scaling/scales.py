"""Which factors share a scale, and which fixed value sets each scale."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from semsyntax.frontend.algebra.formula import leaves
from semsyntax.frontend.analysis.equations import Equations
from semsyntax.frontend.analysis.graph import connected_sets
from semsyntax.frontend.table.rows import Row

type Variable = tuple[int, str]  # a block, counted from 1, and a name


@dataclass(frozen=True)
class Scale:
    """Factors that ties or fixed paths join, so that they can be rescaled only together.

    The anchor is the fixed value that sets their scale: a marker's loading, or a variance under `std_lv`.
    """

    factors: tuple[Variable, ...]
    measured: tuple[Variable, ...]  # those that have a free loading
    anchor: tuple[Row, ...]  # one row, or its copies in other groups and waves
    means_matter: bool  # as in a latent basis growth curve, where the means show the loadings
    in_residual_units: bool = False  # its size is the residual SD, as for an item's response in several waves


def ends(row: Row) -> tuple[Variable, Variable]:
    """Return the row's target and source. An intercept or a threshold has one variable at both ends."""
    return (row.block, row.target), (row.block, row.source or row.target)


def exponents(row: Row, factors: Collection[Variable]) -> tuple[int, int]:
    """Say what multiplying these factors by s does to the quantity that the row's prior is on.

    It is multiplied by |s| to the first number, and by the sign of s to the second.
    """
    target, source = (int(end in factors) for end in ends(row))
    if row.is_path:
        return target - source, (target + source) % 2
    if row.kind == "covariance":
        return 0, (target + source) % 2
    return target, target if row.kind == "intercept" else 0


def find_scales(equations: Equations, by_default: Collection[str]) -> list[Scale]:
    """Find the scales that only their anchor sets. `by_default` has the keys that take default priors.

    A prior of the user's or an equality on a factor's variance or paths says something about its units, so
    such a factor is left out.
    """
    rows = [row for block in equations.blocks for row in block.rows if not row.is_zero and not row.exo]
    factors = [
        (number, name)
        for number, block in enumerate(equations.blocks, 1)
        for name in block.roles.latent
        if name not in block.roles.composites
    ]
    measured = {ends(row)[1] for row in rows if row.op == "=~" and row.key in by_default}
    links, mismatched = _links(rows, set(factors), measured)
    joined = connected_sets(factors, links)
    in_company = {factor for members in joined for factor in members}
    touching: dict[Variable, list[Row]] = defaultdict(list)
    for row in rows:
        for end in dict.fromkeys(ends(row)):
            touching[end].append(row)
    in_equalities = {leaf.key for formula in equations.solved.values() for leaf in leaves(formula)}
    predictors = {ends(row)[1] for row in rows if row.is_path}
    fixed_intercepts = _fixed_intercepts(equations)

    def is_unit_free(row: Row) -> bool:
        if row.key in in_equalities or row.key in equations.solved:
            return False
        # A prior on a path that leads no further says nothing of any other factor's variance.
        return row.key in by_default or row.kind == "covariance" or (row.is_path and is_last(ends(row)[0]))

    def is_last(variable: Variable) -> bool:
        return (
            variable not in predictors and variable[1] not in equations.blocks[variable[0] - 1].roles.latent
        )

    scales = []
    for members in sorted(
        [*joined, *((f,) for f in factors if f not in in_company)], key=lambda m: factors.index(m[0])
    ):
        own = {row.name: row for factor in members for row in touching[factor]}.values()
        in_units = [row for row in own if exponents(row, members)[0] or row.kind == "covariance"]
        anchor = tuple(row for row in in_units if row.value is not None)
        loadings = [row for row in in_units if row.op == "=~" and ends(row)[1] in members]
        if (
            any(row.key in by_default for row in loadings)
            and mismatched.isdisjoint(members)
            and all(is_unit_free(row) for row in in_units if row.key)
            and _is_one_anchor(anchor, members, factors, joined)
        ):
            with_means = {row.block for row in own if row.kind == "intercept" and row.key}
            showing_means = [row for row in loadings if row.key and ends(row)[0] in fixed_intercepts]
            means_matter = bool(showing_means) and with_means == {block for block, _ in members}
            varying = [
                row for row in own if ends(row)[0] in members and (row.is_path or row.kind == "variance")
            ]
            if means_matter or any(row.key or row.kind == "variance" for row in varying):
                scales.append(
                    Scale(members, tuple(f for f in members if f in measured), anchor, means_matter)
                )
    return scales


def with_values(equations: Equations, changed: Mapping[str, tuple[str, float | None]]) -> Equations:
    """Give some rows, by name, a new key and value: a key to free one, or a value to fix it."""

    if not changed:
        return equations
    new_rows = {
        row.name: replace(row, key=key, free=bool(key), value=value)
        for block in equations.blocks
        for row in block.reported
        if row.name in changed
        for key, value in [changed[row.name]]
    }

    def updated(rows: Sequence[Row]) -> tuple[Row, ...]:
        return tuple(new_rows.get(row.name, row) for row in rows)

    blocks = (
        replace(block, reported=updated(block.reported), working=updated(block.working))
        for block in equations.blocks
    )
    return replace(equations, blocks=tuple(blocks))


def _links(
    rows: Sequence[Row], factors: Collection[Variable], measured: Collection[Variable]
) -> tuple[list[tuple[Variable, Variable]], set[Variable]]:
    """Return the pairs of factors that share a scale, and the factors that a tie holds to another unit."""
    links, mismatched, first_rows = [], set[Variable](), dict[str, Row]()
    keys = {row.name: row.key for row in rows}
    with_fixed_variance = {ends(row)[0] for row in rows if row.kind == "variance" and row.value}
    for row in rows:
        target, source = ends(row)
        if row.key:
            first = first_rows.setdefault(keys.get(row.near) or row.key, row)
            for pair in _corresponding(first, row):
                if first.is_path != row.is_path or (not row.is_path and first.kind != row.kind):
                    mismatched.update(pair)
                elif all(end in factors for end in pair):
                    links.append(pair)
                else:
                    mismatched.update(pair)
        elif row.is_path and target in factors and source in factors:
            is_marker = row.op == "=~" and source in measured and source not in with_fixed_variance
            if not is_marker:
                links.append((target, source))
    return links, mismatched


def _corresponding(first: Row, second: Row) -> Iterator[tuple[Variable, Variable]]:
    """Pair the ends of two tied rows. Those of a covariance have no order, so like names go together."""
    one, two = ends(first), ends(second)
    is_turned = second.kind == "covariance" and (one[0][1] == two[1][1] or one[1][1] == two[0][1])
    return zip(one, two[::-1] if is_turned else two, strict=True)


def _is_one_anchor(
    fixed: Sequence[Row],
    members: Collection[Variable],
    factors: Collection[Variable],
    joined: Sequence[Collection[Variable]],
) -> bool:
    """Say whether the fixed rows are copies of one variance, or of one marker."""
    if len({(row.kind, row.value) for row in fixed}) != 1 or fixed[0].kind not in {"variance", "loading"}:
        return False
    if fixed[0].kind == "variance":
        return True
    targets = {ends(row)[0] for row in fixed}
    if not targets.isdisjoint(members):
        return False
    return len(targets) == 1 or targets.isdisjoint(factors) or any(targets.issubset(own) for own in joined)


def _fixed_intercepts(equations: Equations) -> set[Variable]:
    rows = [row for block in equations.blocks for row in block.reported]
    with_thresholds = {ends(row)[0] for row in rows if row.op == "|"}
    within = {
        (number, name)
        for number, block in enumerate(equations.blocks, 1)
        for name in block.structure.split
        if block.structure.level == 1
    }
    return (
        {ends(row)[0] for row in rows if row.op == "~1" and row.value is not None} - with_thresholds - within
    )
