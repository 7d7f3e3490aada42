"""What labels do: tie rows together, and name parameters in `:=`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from semsyntax.errors import ModelSyntaxError, listing, suggestion
from semsyntax.syntax.expressions import evaluate
from semsyntax.syntax.tree import Call, Chain, Definition, Expression, Name, Term
from semsyntax.table.rows import Row


def tie_rows(rows: Sequence[Row], terms: Sequence[Term]) -> list[Row]:
    """Numbers each class of equal free rows. A class with a fixed member is fixed to its value."""
    result = list(rows)
    ties = 0
    for members in _classes(rows, terms):
        fixed = [rows[index] for index in members if not rows[index].free]
        for other in fixed:
            if other.exo:
                raise rows[members[0]].error(f"'{other.term}' is fixed by the data and cannot be tied.")
            if other.value != fixed[0].value:
                raise other.error(
                    f"'{other.term}' and '{fixed[0].term}' are tied but fixed to different values."
                )
        ties += not fixed
        for index in members:
            row = rows[index]
            result[index] = (
                replace(row, free=False, value=fixed[0].value) if fixed else replace(row, tie=ties)
            )
    return result


def _classes(rows: Sequence[Row], terms: Sequence[Term]) -> list[list[int]]:
    """Indices of rows that share a label or are joined by equal(). The first rows are the terms."""
    leader = list(range(len(rows)))

    def find(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    named = {row.name: index for index, row in enumerate(rows)}
    named |= {f"{row.rhs}~~{row.lhs}": index for index, row in enumerate(rows) if row.op == "~~"}
    for index, term in enumerate(terms):
        if term.modifiers.label:
            leader[index] = named.setdefault(term.modifiers.label, index)
    for index, term in enumerate(terms):
        if (other := term.modifiers.equal) is not None:
            if other not in named:
                raise ModelSyntaxError(f"equal() names no parameter.{suggestion(other, named)}", term.place)
            leader[find(index)] = find(named[other])

    classes = defaultdict(list)
    for index in range(len(rows)):
        classes[find(index)].append(index)
    return [members for members in classes.values() if len(members) > 1]


def order_definitions(definitions: Sequence[Definition], rows: Sequence[Row]) -> tuple[Definition, ...]:
    """Checks each `:=`. The written order is kept unless one uses a later one."""
    known = {row.label: 1.0 for row in rows if row.label}
    for definition in definitions:
        if definition.name in known:
            raise ModelSyntaxError(f"The name '{definition.name}' is already in use.", definition.place)
        known[definition.name] = 1.0
    for definition in definitions:
        evaluate(definition.expression, known)

    by_name = {definition.name: definition for definition in definitions}
    uses = {d.name: [name for name in _names(d.expression) if name in by_name] for d in definitions}
    position = {name: index for index, name in enumerate(by_name)}
    if all(position[used] < position[name] for name in uses for used in uses[name]):
        return tuple(definitions)
    try:
        return tuple(by_name[name] for name in TopologicalSorter(uses).static_order())
    except CycleError as error:
        cycle = error.args[1][1:]
        raise ModelSyntaxError(
            f"The definition of {listing(cycle)} is circular.", by_name[cycle[0]].place
        ) from None


def _names(expression: Expression) -> Iterator[str]:
    match expression:
        case Name(name):
            yield name
        case Call(_, parts) | Chain(parts):
            for part in parts:
                yield from _names(part)
