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
    measured: tuple[Variable, ...]  # the factors that have a free loading
    anchor: tuple[Row, ...]  # the fixed row, with any copies of it in other groups and waves
    means_matter: bool  # whether the means show the loadings, as in a latent basis growth curve
    # Whether the scale's size is the residual SD, as for an item's response in several waves.
    in_residual_units: bool = False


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
    return _ScaleFinder(equations, by_default).scales()


def with_values(equations: Equations, changed: Mapping[str, tuple[str, float | None]]) -> Equations:
    """Give some rows, by name, a new key and value: a key to free one, or a value to fix it."""
    if not changed:
        return equations
    new_rows = {}
    for block in equations.blocks:
        for row in block.reported:
            if row.name in changed:
                key, value = changed[row.name]
                new_rows[row.name] = replace(row, key=key, free=bool(key), value=value)

    def updated(rows: Sequence[Row]) -> tuple[Row, ...]:
        return tuple(new_rows.get(row.name, row) for row in rows)

    blocks = (
        replace(block, reported=updated(block.reported), working=updated(block.working))
        for block in equations.blocks
    )
    return replace(equations, blocks=tuple(blocks))


class _ScaleFinder:
    """Joins the factors that must be rescaled together, and judges whether each such set is a scale."""

    def __init__(self, equations: Equations, by_default: Collection[str]) -> None:
        self._equations = equations
        self._by_default = by_default
        rows = [row for block in equations.blocks for row in block.rows if not row.is_zero and not row.exo]
        self._factors = [
            (block_number, name)
            for block_number, block in enumerate(equations.blocks, 1)
            for name in block.roles.latent
            if name not in block.roles.composites
        ]
        self._measured = {ends(row)[1] for row in rows if row.op == "=~" and row.key in by_default}
        links, self._mismatched = _links(rows, set(self._factors), self._measured)
        self._joined = connected_sets(self._factors, links)
        self._rows_of: dict[Variable, list[Row]] = defaultdict(list)  # by the variable at either end
        for row in rows:
            for variable in dict.fromkeys(ends(row)):
                self._rows_of[variable].append(row)
        self._in_equalities = {leaf.key for formula in equations.solved.values() for leaf in leaves(formula)}
        self._predictors = {ends(row)[1] for row in rows if row.is_path}
        self._fixed_intercepts = _fixed_intercepts(equations)

    def scales(self) -> list[Scale]:
        """Return the scales, in the order of their first factors."""
        in_joined_sets = {factor for factors in self._joined for factor in factors}
        candidates = [*self._joined, *((factor,) for factor in self._factors if factor not in in_joined_sets)]
        candidates.sort(key=lambda factors: self._factors.index(factors[0]))
        return [scale for scale in map(self._scale, candidates) if scale]

    def _scale(self, factors: tuple[Variable, ...]) -> Scale | None:
        """Return these factors as a scale, or None unless a single anchor is all that sets their units."""
        rows = {row.name: row for factor in factors for row in self._rows_of[factor]}.values()
        with_units = [row for row in rows if exponents(row, factors)[0] or row.kind == "covariance"]
        anchor = tuple(row for row in with_units if row.value is not None)
        loadings = [row for row in with_units if row.op == "=~" and ends(row)[1] in factors]
        if not (
            any(row.key in self._by_default for row in loadings)
            and self._mismatched.isdisjoint(factors)
            and all(self._leaves_units_open(row) for row in with_units if row.key)
            and self._is_one_anchor(anchor, factors)
        ):
            return None
        blocks_with_free_means = {row.block for row in rows if row.kind == "intercept" and row.key}
        means_show_loadings = any(row.key and ends(row)[0] in self._fixed_intercepts for row in loadings)
        means_matter = means_show_loadings and blocks_with_free_means == {block for block, _ in factors}
        factors_vary = any(
            row.kind == "variance" or (row.is_path and row.key) for row in rows if ends(row)[0] in factors
        )
        if not (means_matter or factors_vary):
            return None
        measured = tuple(factor for factor in factors if factor in self._measured)
        return Scale(factors, measured, anchor, means_matter)

    def _leaves_units_open(self, row: Row) -> bool:
        """Say whether a free row has no equality or prior that says something of its factor's units."""
        if row.key in self._in_equalities or row.key in self._equations.solved:
            return False
        if row.key in self._by_default or row.kind == "covariance":
            return True
        # A prior on a path that leads no further says nothing of any other factor's variance.
        target, _ = ends(row)
        target_is_latent = row.target in self._equations.blocks[row.block - 1].roles.latent
        return row.is_path and target not in self._predictors and not target_is_latent

    def _is_one_anchor(self, fixed: Sequence[Row], factors: Collection[Variable]) -> bool:
        """Say whether the fixed rows of some factors are copies of one variance, or of one marker."""
        if len({(row.kind, row.value) for row in fixed}) != 1 or fixed[0].kind not in {"variance", "loading"}:
            return False
        if fixed[0].kind == "variance":
            return True
        markers = {ends(row)[0] for row in fixed}
        if not markers.isdisjoint(factors):
            return False
        # Several markers that are themselves factors must share a scale.
        return (
            len(markers) == 1
            or markers.isdisjoint(self._factors)
            or any(markers.issubset(joined) for joined in self._joined)
        )


def _links(
    rows: Sequence[Row], factors: Collection[Variable], measured: Collection[Variable]
) -> tuple[list[tuple[Variable, Variable]], set[Variable]]:
    """Return the pairs of factors that share a scale, and the factors that a tie holds to another unit."""
    links = []
    mismatched: set[Variable] = set()
    first_rows: dict[str, Row] = {}  # by key; a row that stays near another counts as tied to it
    keys = {row.name: row.key for row in rows}
    with_fixed_variance = {ends(row)[0] for row in rows if row.kind == "variance" and row.value}
    for row in rows:
        target, source = ends(row)
        if row.key:
            first = first_rows.setdefault(keys.get(row.near) or row.key, row)
            are_alike = (first.is_path and row.is_path) or first.kind == row.kind
            for pair in _corresponding_ends(first, row):
                if are_alike and all(variable in factors for variable in pair):
                    links.append(pair)
                else:
                    mismatched.update(pair)
        elif row.is_path and target in factors and source in factors:
            is_marker = row.op == "=~" and source in measured and source not in with_fixed_variance
            if not is_marker:
                links.append((target, source))
    return links, mismatched


def _corresponding_ends(first: Row, second: Row) -> Iterator[tuple[Variable, Variable]]:
    """Pair the ends of two tied rows. Those of a covariance have no order, so like names go together."""
    first_ends, second_ends = ends(first), ends(second)
    turned_ends = second_ends[::-1]
    names_match_if_turned = any(
        name == other_name for (_, name), (_, other_name) in zip(first_ends, turned_ends, strict=True)
    )
    is_turned = second.kind == "covariance" and names_match_if_turned
    return zip(first_ends, turned_ends if is_turned else second_ends, strict=True)


def _fixed_intercepts(equations: Equations) -> set[Variable]:
    """Return the variables whose intercepts are fixed, unless thresholds or a higher level free the mean."""
    rows = [row for block in equations.blocks for row in block.reported]
    fixed = {ends(row)[0] for row in rows if row.op == "~1" and row.value is not None}
    with_thresholds = {ends(row)[0] for row in rows if row.op == "|"}
    split_on_level_1 = {
        (block_number, name)
        for block_number, block in enumerate(equations.blocks, 1)
        if block.structure.level == 1
        for name in block.structure.split
    }
    return fixed - with_thresholds - split_on_level_1
