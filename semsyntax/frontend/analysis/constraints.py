"""Written constraints: each equality removes a parameter, and the rest become formulas to keep positive."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from semsyntax.errors import ModelSyntaxError, Place, SemError
from semsyntax.frontend.algebra.formula import (
    Formula,
    Leaf,
    from_expression,
    is_finite,
    leaves,
    substitute,
    subtract,
)
from semsyntax.frontend.algebra.solve import domain, linear_parts, solve
from semsyntax.frontend.syntax.expressions import names_in
from semsyntax.frontend.syntax.tree import Expression, Statement
from semsyntax.frontend.table.rows import ParameterTable, Row

MAX_CONSTRAINTS = 1_000


@dataclass(frozen=True)
class Inequality:
    formula: Formula  # must be positive
    text: str
    place: Place | None

    def error(self, message: str) -> SemError:
        return ModelSyntaxError(message, self.place) if self.place else SemError(message)


@dataclass(frozen=True)
class Constrained:
    """Each formula's leaves are the keys of rows that are still free parameters."""

    rows: list[Row]
    solved: dict[str, Formula]  # by key
    inequalities: list[Inequality]


def value_of(row: Row) -> Formula:
    if row.key:
        return Leaf(row.key, sign=int(row.kind == "variance"))
    assert row.value is not None
    return float(row.value)


def apply_constraints(table: ParameterTable, rows: Sequence[Row]) -> Constrained:
    """`rows` are the table's, with their keys. An equality that is only a tie or a value becomes that."""
    if len(table.constraints) > MAX_CONSTRAINTS:
        raise SemError(
            f"The model has {len(table.constraints):,} constraints; the limit is {MAX_CONSTRAINTS:,}."
        )
    solver = _Solver(table, rows)
    for constraint in table.constraints:
        solver.take(constraint)
    for row in rows:
        solver.inequalities += _bounds(row)
        if row.kind == "variance" and not isinstance(solver.solved.get(row.key, 0.0), float):
            solver.inequalities.append(Inequality(value_of(row), f"{row.term} > 0", row.place))

    def updated(row: Row) -> Row:
        match solver.solved.get(row.key):
            case float(value):
                return replace(row, free=False, value=value, key="")
            case Leaf(key):
                return replace(row, key=key)
        return row

    inequalities = dict.fromkeys(replace(i, formula=solver.reduced(i.formula)) for i in solver.inequalities)
    solved: dict[str, Formula] = {
        key: found for key, found in solver.solved.items() if not isinstance(found, float | Leaf)
    }
    return Constrained(list(map(updated, rows)), solved, list(inequalities))


def _bounds(row: Row) -> Iterator[Inequality]:
    for side, limit in ((">", row.lower), ("<", row.upper)):
        if limit == (-math.inf if side == ">" else math.inf):
            continue
        if math.isinf(limit) or row.is_filled_later:
            raise row.error(f"'{row.term}' cannot have this bound.")
        ends = (value_of(row), limit) if side == ">" else (limit, value_of(row))
        yield Inequality(subtract(*ends), f"{row.term} {side} {limit:g}", row.place)


class _Solver:
    def __init__(self, table: ParameterTable, rows: Sequence[Row]) -> None:
        self._table, self._rows = table, rows
        self._members: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            self._members[row.key].append(row)
        self._defined: dict[str, Formula] = {}
        self.solved: dict[str, Formula] = {}
        self.inequalities: list[Inequality] = []
        sides = [side for constraint in table.constraints for side in (constraint.left, constraint.right)]
        used = {name for side in sides for name in names_in(side)}
        for definition in reversed(table.definitions):
            if definition.name in used:
                used.update(names_in(definition.expression))
        for definition in table.definitions:
            if definition.name in used:
                self._defined[definition.name] = self._formula(definition.expression)

    def reduced(self, formula: Formula) -> Formula:
        return substitute(formula, lambda leaf: self.solved.get(leaf.key, leaf))

    def take(self, constraint: Statement) -> None:
        left, right = self._formula(constraint.left), self._formula(constraint.right)
        text = f"{constraint.left_text} {constraint.operator} {constraint.right_text}"
        positive = [*domain(left), *domain(right)]
        if constraint.operator == "==":
            positive += self._eliminate(subtract(left, right), left, constraint.place)
        else:
            positive.append(subtract(left, right) if constraint.operator == ">" else subtract(right, left))
        self.inequalities += (Inequality(formula, text, constraint.place) for formula in positive)

    def _formula(self, expression: Expression) -> Formula:
        def known(name: str) -> Formula:
            if name in self._defined:
                return self._defined[name]
            if name not in self._table.labelled:
                return math.pi
            row = self._rows[self._table.labelled[name]]
            if row.is_filled_later:
                message = f"'{row.term}' is not a parameter of its own, so it cannot be constrained."
                raise ModelSyntaxError(message, expression.place)
            return value_of(row)

        return from_expression(expression, known)

    def _eliminate(self, difference: Formula, left: Formula, place: Place) -> list[Formula]:
        difference = self.reduced(difference)
        if difference == 0:
            return []
        if isinstance(difference, float) or not is_finite(difference):
            raise ModelSyntaxError(
                "This cannot hold with the fixed values and the equalities above it.", place
            )
        obstacle = (
            "This equality cannot be solved for any one of its parameters without losing solutions. "
            "Write it with one label alone on the left, as in a == sqrt(1 - b^2)."
        )
        last_first = leaves(difference)[::-1]
        for unknown in sorted(last_first, key=lambda leaf: self._reluctance(leaf, difference, left)):
            if (found := solve(difference, unknown)) is None:
                continue
            solution, conditions = found
            members = self._members[unknown.key]
            if not is_finite(solution):
                raise ModelSyntaxError("This equality has no solution.", place)
            if any(row.small_sd for row in members) or (
                any(row.prior for row in members) and not isinstance(solution, Leaf)
            ):
                obstacle = (
                    f"This equality makes '{members[0].term}' follow from the others, "
                    "so it cannot have a prior of its own."
                )
                continue
            self.solved[unknown.key] = solution
            if isinstance(solution, Leaf):
                self._members[solution.key] += members
            for key, formula in self.solved.items():
                if unknown in leaves(formula):
                    self.solved[key] = self.reduced(formula)
            return [*conditions, *domain(solution)]
        raise ModelSyntaxError(obstacle, place)

    def _reluctance(self, unknown: Leaf, difference: Formula, left: Formula) -> tuple[bool, ...]:
        """Best is a division by no other parameter, and a covariance, whose scale depends on variances."""
        linear = linear_parts(difference, unknown)
        is_covariance = self._members[unknown.key][0].kind == "covariance"
        return linear is None or not isinstance(linear[0], float), not is_covariance, unknown != left
