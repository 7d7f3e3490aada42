"""Checks the names in `:=` and in constraints, and puts the definitions in order."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from semsyntax.errors import ModelSyntaxError, listing
from semsyntax.frontend.syntax.expressions import evaluate, names_in
from semsyntax.frontend.syntax.tree import Definition, Syntax


def order_definitions(syntax: Syntax, labels: Iterable[str]) -> tuple[Definition, ...]:
    """The written order is kept unless one definition uses a later one."""
    definitions = syntax.definitions
    known = dict.fromkeys(labels, 1.0)
    for definition in definitions:
        if definition.name in known:
            raise ModelSyntaxError(f"The name '{definition.name}' is already in use.", definition.place)
        known[definition.name] = 1.0
    for definition in definitions:
        evaluate(definition.expression, known)
    for constraint in syntax.constraints:
        evaluate(constraint.left, known)
        evaluate(constraint.right, known)

    by_name = {definition.name: definition for definition in definitions}
    uses = {d.name: [name for name in names_in(d.expression) if name in by_name] for d in definitions}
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
