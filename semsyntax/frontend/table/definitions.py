"""Checks the names in `:=` and in constraints, and puts the definitions in order."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from semsyntax.errors import ModelSyntaxError, listing
from semsyntax.frontend.syntax.expressions import evaluate, names_in
from semsyntax.frontend.syntax.tree import Definition, Syntax


def order_definitions(syntax: Syntax, labels: Iterable[str]) -> tuple[Definition, ...]:
    """Check the definitions and constraints, and return the definitions with each after those it uses.

    The written order is kept unless one definition uses a later one.
    """
    _check_expressions(syntax, labels)
    by_name = {definition.name: definition for definition in syntax.definitions}
    uses = {
        name: [used for used in names_in(definition.expression) if used in by_name]
        for name, definition in by_name.items()
    }
    position = {name: index for index, name in enumerate(by_name)}
    if all(position[used] < position[name] for name in uses for used in uses[name]):
        return tuple(syntax.definitions)
    try:
        return tuple(by_name[name] for name in TopologicalSorter(uses).static_order())
    except CycleError as error:
        cycle = error.args[1][1:]
        raise ModelSyntaxError(
            f"The definition of {listing(cycle)} is circular.", by_name[cycle[0]].place
        ) from None


def _check_expressions(syntax: Syntax, labels: Iterable[str]) -> None:
    """Refuse names that are taken, and evaluate every expression once so that any mistake in it is raised."""
    trial_values = dict.fromkeys(labels, 1.0)
    for definition in syntax.definitions:
        if definition.name in trial_values:
            raise ModelSyntaxError(f"The name '{definition.name}' is already in use.", definition.place)
        trial_values[definition.name] = 1.0
    for definition in syntax.definitions:
        evaluate(definition.expression, trial_values)
    for constraint in syntax.constraints:
        evaluate(constraint.left, trial_values)
        evaluate(constraint.right, trial_values)
