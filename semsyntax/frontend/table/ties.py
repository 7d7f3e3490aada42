"""Which rows are equal, through labels, equal() and group_equal, and which are only near each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from semsyntax.errors import SemError, suggestion
from semsyntax.frontend.table.options import EQUAL_SETS, TableOptions
from semsyntax.frontend.table.roles import Roles
from semsyntax.frontend.table.rows import Row


def tie_rows(rows: Sequence[Row], roles: Sequence[Roles], options: TableOptions) -> list[Row]:
    """Numbers each class of equal free rows. A class with a fixed member is fixed to its value."""
    modelled: dict[int, set[str]] = defaultdict(set)  # by group, on either level
    for group, block in {(row.group, row.block) for row in rows}:
        modelled[group] |= set(roles[block - 1].observed) - set(roles[block - 1].covariates)
    sets = [_equal_set(row, roles[row.block - 1], modelled[row.group]) for row in rows]
    result, ties, wiggled = list(rows), 0, set()
    for members in _classes(rows, sets, options):
        first = rows[members[0]]
        names = [*(rows[index].label for index in members), sets[members[0]]]
        wiggle = next((name for name in names if name in options.wiggle), None)
        wiggled.update(names)
        if fixed := _fixed_member([rows[index] for index in members]):
            for index in members:
                result[index] = replace(rows[index], free=False, value=fixed.value)
        elif wiggle:
            for index in members[1:]:
                if "~~" in {first.op, rows[index].op}:
                    raise SemError(f"wiggle does not apply to variances or covariances, as in {wiggle!r}.")
                result[index] = replace(rows[index], near=first.name, small_sd=options.wiggle[wiggle])
        else:
            ties += 1
            for index in members:
                result[index] = replace(rows[index], tie=ties)
    for name in options.wiggle:
        if name not in wiggled:
            hint = suggestion(name, {found for found in wiggled if found})
            raise SemError(f"wiggle loosens equalities, but no label or group_equal ties {name!r}.{hint}")
    return result


def _fixed_member(members: Sequence[Row]) -> Row | None:
    fixed = [row for row in members if not row.free]
    for row in fixed:
        if row.is_filled_later:
            raise members[0].error(f"'{row.term}' follows from the data and cannot be tied.")
        if row.value != fixed[0].value:
            raise row.error(f"'{row.term}' and '{fixed[0].term}' are tied but fixed to different values.")
    return fixed[0] if fixed else None


def _equal_set(row: Row, roles: Roles, modelled: set[str]) -> str | None:
    """The choice of group_equal that covers this row."""
    if row.is_filled_later or not (row.is_path or row.lhs in modelled or row.lhs in roles.latent):
        return None
    wanted = {(row.kind, None), (row.kind, row.lhs in roles.latent)}
    return next((name for name, covers in EQUAL_SETS.items() if covers in wanted), None)


def _classes(rows: Sequence[Row], sets: Sequence[str | None], options: TableOptions) -> list[list[int]]:
    leader = list(range(len(rows)))

    def find(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    for first, second in (*_by_label(rows), *_across_groups(rows, sets, options)):
        leader[find(first)] = find(second)
    classes = defaultdict(list)
    for index in range(len(rows)):
        classes[find(index)].append(index)
    return [members for members in classes.values() if len(members) > 1]


def _by_label(rows: Sequence[Row]) -> Iterator[tuple[int, int]]:
    named = {f"{row.rhs}~~{row.lhs}{row.suffix}": index for index, row in enumerate(rows) if row.op == "~~"}
    named |= {row.name: index for index, row in enumerate(rows)}
    for index, row in enumerate(rows):
        if row.label and not row.equal:
            yield index, named.setdefault(row.label, index)
    for index, row in enumerate(rows):
        if row.equal:
            if row.label not in named:
                raise row.error(f"equal() names no parameter.{suggestion(row.label, named)}")
            yield index, named[row.label]


def _across_groups(
    rows: Sequence[Row], sets: Sequence[str | None], options: TableOptions
) -> Iterator[tuple[int, int]]:
    """A row with a label of its own is left out."""

    def spellings(row: Row) -> set[str]:
        return {f"{row.lhs}{row.op}{row.rhs}", *([f"{row.rhs}~~{row.lhs}"] if row.op == "~~" else [])}

    partial = {"".join(text.split()) for text in options.group_partial} - {""}
    if partial:
        known = {spelling for row in rows for spelling in spellings(row)}
        for text in sorted(partial - known):
            raise SemError(
                f"group_partial names {text!r}, which is not a parameter.{suggestion(text, known)}"
            )
    first: dict[tuple[str, int], int] = {}
    for index, row in enumerate(rows):
        if sets[index] in options.group_equal and not row.label and not spellings(row) & partial:
            yield index, first.setdefault((min(spellings(row)), row.level), index)
