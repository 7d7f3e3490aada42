"""Which rows are equal, through labels, equal() and group_equal, and which are only near each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from semsyntax.errors import SemError, suggestion
from semsyntax.frontend.table.options import EQUAL_SETS, TableOptions
from semsyntax.frontend.table.roles import Roles
from semsyntax.frontend.table.rows import Row


def tie_rows(rows: Sequence[Row], roles: Sequence[Roles], options: TableOptions) -> list[Row]:
    """Return the rows with one `tie` number for each class of equal free rows.

    A class with a fixed member is fixed to its value. In a class that `wiggle` names, the later rows only
    stay near the first.
    """
    sets = _equal_sets(rows, roles)
    tied = list(rows)
    tie_count = 0
    names_of_ties: set[str | None] = set()  # the labels and sets that `wiggle` may name
    for members in _equality_classes(rows, sets, options):
        first = rows[members[0]]
        names = [*(rows[index].label for index in members), sets[members[0]]]
        wiggle = next((name for name in names if name in options.wiggle), None)
        names_of_ties.update(names)
        if fixed := _fixed_member([rows[index] for index in members]):
            for index in members:
                tied[index] = replace(rows[index], free=False, value=fixed.value)
        elif wiggle:
            for index in members[1:]:
                if "~~" in {first.op, rows[index].op}:
                    raise SemError(f"wiggle does not apply to variances or covariances, as in {wiggle!r}.")
                tied[index] = replace(rows[index], near=first.name, small_sd=options.wiggle[wiggle])
        else:
            tie_count += 1
            for index in members:
                tied[index] = replace(rows[index], tie=tie_count)
    for name in options.wiggle:
        if name not in names_of_ties:
            hint = suggestion(name, {candidate for candidate in names_of_ties if candidate})
            raise SemError(f"wiggle loosens equalities, but no label or group_equal ties {name!r}.{hint}")
    return tied


def _fixed_member(members: Sequence[Row]) -> Row | None:
    """Return the first fixed row of a class, if any, after checking that all fixed rows agree."""
    fixed = [row for row in members if not row.free]
    for row in fixed:
        if row.is_filled_later:
            raise members[0].error(f"'{row.term}' follows from the data and cannot be tied.")
        if row.value != fixed[0].value:
            raise row.error(f"'{row.term}' and '{fixed[0].term}' are tied but fixed to different values.")
    return fixed[0] if fixed else None


def _equal_sets(rows: Sequence[Row], roles: Sequence[Roles]) -> list[str | None]:
    """Return, for each row, the choice of group_equal that covers it, if any does."""
    modelled: dict[int, set[str]] = defaultdict(set)  # by group, its observed outcomes on any level
    for group, block in {(row.group, row.block) for row in rows}:
        modelled[group] |= set(roles[block - 1].observed) - set(roles[block - 1].covariates)
    return [_equal_set(row, roles[row.block - 1], modelled[row.group]) for row in rows]


def _equal_set(row: Row, roles: Roles, modelled: set[str]) -> str | None:
    """Return the choice of group_equal that covers one row, if any does."""
    if row.is_filled_later or not (row.is_path or row.lhs in modelled or row.lhs in roles.latent):
        return None
    wanted = {(row.kind, None), (row.kind, row.lhs in roles.latent)}
    return next((name for name, covers in EQUAL_SETS.items() if covers in wanted), None)


def _equality_classes(
    rows: Sequence[Row], sets: Sequence[str | None], options: TableOptions
) -> list[list[int]]:
    """List the classes of two or more rows that are equal, directly or through others, by index."""
    parent = list(range(len(rows)))  # a union-find forest, with one tree for each class

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    for first, second in (*_pairs_by_label(rows), *_pairs_across_groups(rows, sets, options)):
        parent[root(first)] = root(second)
    classes = defaultdict(list)
    for index in range(len(rows)):
        classes[root(index)].append(index)
    return [members for members in classes.values() if len(members) > 1]


def _pairs_by_label(rows: Sequence[Row]) -> Iterator[tuple[int, int]]:
    """Yield the pairs of row indices that a shared label or equal() ties."""
    index_of = {
        f"{row.rhs}~~{row.lhs}{row.suffix}": index for index, row in enumerate(rows) if row.op == "~~"
    }
    index_of |= {row.name: index for index, row in enumerate(rows)}
    for index, row in enumerate(rows):
        if row.label and not row.equal:
            yield index, index_of.setdefault(row.label, index)
    for index, row in enumerate(rows):
        if row.equal:
            if row.label not in index_of:
                raise row.error(f"equal() names no parameter.{suggestion(row.label, index_of)}")
            yield index, index_of[row.label]


def _pairs_across_groups(
    rows: Sequence[Row], sets: Sequence[str | None], options: TableOptions
) -> Iterator[tuple[int, int]]:
    """Yield the pairs of row indices that group_equal ties.

    A row is left out if it has a label of its own, or if group_partial names it.
    """
    exempt = {"".join(text.split()) for text in options.group_partial} - {""}
    if exempt:
        known = {spelling for row in rows for spelling in _spellings(row)}
        if unknown := exempt - known:
            text = min(unknown)
            raise SemError(
                f"group_partial names {text!r}, which is not a parameter.{suggestion(text, known)}"
            )
    first_index: dict[tuple[str, int], int] = {}  # by term and level
    for index, row in enumerate(rows):
        if sets[index] in options.group_equal and not row.label and not _spellings(row) & exempt:
            yield index, first_index.setdefault((min(_spellings(row)), row.level), index)


def _spellings(row: Row) -> set[str]:
    """Return the ways to write a row's term without spaces; a covariance has two."""
    spellings = {f"{row.lhs}{row.op}{row.rhs}"}
    if row.op == "~~":
        spellings.add(f"{row.rhs}~~{row.lhs}")
    return spellings
