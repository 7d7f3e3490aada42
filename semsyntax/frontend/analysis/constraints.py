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
    """A constraint that holds where its formula is positive."""

    formula: Formula
    text: str  # the constraint as messages show it
    place: Place | None

    def error(self, message: str) -> SemError:
        """Return an error that points to this constraint in the syntax, if it was written there."""
        return ModelSyntaxError(message, self.place) if self.place else SemError(message)


@dataclass(frozen=True)
class Constrained:
    """The table's rows once the constraints are applied.

    Each formula's leaves are the keys of rows that are still free parameters.
    """

    rows: list[Row]
    solved: dict[str, Formula]  # by key, the values that equalities make follow from others
    inequalities: list[Inequality]


def value_of(row: Row) -> Formula:
    """Return a row's value as a formula: a leaf if it varies, and otherwise its fixed number."""
    if row.key:
        return Leaf(row.key, sign=int(row.kind == "variance"))
    assert row.value is not None
    return float(row.value)


def apply_constraints(table: ParameterTable, rows: Sequence[Row]) -> Constrained:
    """Solve the table's equalities, and collect its inequalities and bounds.

    `rows` are the table's, with their keys. An equality that is only a tie or a value becomes that.
    """
    if len(table.constraints) > MAX_CONSTRAINTS:
        raise SemError(
            f"The model has {len(table.constraints):,} constraints; the limit is {MAX_CONSTRAINTS:,}."
        )
    solver = _Solver(table, rows)
    for constraint in table.constraints:
        solver.impose(constraint)
    for row in rows:
        solver.inequalities += _bounds(row)
        # A variance that follows from other parameters has no prior to keep it positive.
        if row.kind == "variance" and not isinstance(solver.solved.get(row.key, 0.0), float):
            solver.inequalities.append(Inequality(value_of(row), f"{row.term} > 0", row.place))

    inequalities = dict.fromkeys(
        replace(inequality, formula=solver.reduced(inequality.formula)) for inequality in solver.inequalities
    )
    solved: dict[str, Formula] = {
        key: solution for key, solution in solver.solved.items() if not isinstance(solution, float | Leaf)
    }
    updated = [_fixed_or_tied(row, solver.solved.get(row.key)) for row in rows]
    return Constrained(updated, solved, list(inequalities))


def _fixed_or_tied(row: Row, solution: Formula | None) -> Row:
    """Fix a row whose solution is a number, and tie one whose solution is another parameter."""
    match solution:
        case float(value):
            return replace(row, free=False, value=value, key="")
        case Leaf(key):
            return replace(row, key=key)
    return row


def _bounds(row: Row) -> Iterator[Inequality]:
    """Yield the inequalities of a row's lower() and upper() modifiers."""
    for side, limit in ((">", row.lower), ("<", row.upper)):
        if limit == (-math.inf if side == ">" else math.inf):
            continue
        if math.isinf(limit) or row.is_filled_later:
            raise row.error(f"'{row.term}' cannot have this bound.")
        margin = subtract(value_of(row), limit) if side == ">" else subtract(limit, value_of(row))
        yield Inequality(margin, f"{row.term} {side} {limit:g}", row.place)


class _Solver:
    """Takes constraints one at a time, and solves each equality for one of the remaining parameters."""

    def __init__(self, table: ParameterTable, rows: Sequence[Row]) -> None:
        self._table = table
        self._rows = rows
        self._rows_by_key: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            self._rows_by_key[row.key].append(row)
        self._defined: dict[str, Formula] = {}
        self.solved: dict[str, Formula] = {}
        self.inequalities: list[Inequality] = []
        # Only the definitions that a constraint uses, directly or through others, become formulas.
        sides = [side for constraint in table.constraints for side in (constraint.left, constraint.right)]
        used = {name for side in sides for name in names_in(side)}
        for definition in reversed(table.definitions):
            if definition.name in used:
                used.update(names_in(definition.expression))
        for definition in table.definitions:
            if definition.name in used:
                self._defined[definition.name] = self._formula(definition.expression)

    def reduced(self, formula: Formula) -> Formula:
        """Return a formula with every solved parameter replaced by its solution."""
        return substitute(formula, lambda leaf: self.solved.get(leaf.key, leaf))

    def impose(self, constraint: Statement) -> None:
        """Add one constraint, with the inequalities that keep both of its sides real."""
        left = self._formula(constraint.left)
        right = self._formula(constraint.right)
        text = f"{constraint.left_text} {constraint.operator} {constraint.right_text}"
        positive = [*domain(left), *domain(right)]
        if constraint.operator == "==":
            positive += self._eliminate(subtract(left, right), left, constraint.place)
        else:
            positive.append(subtract(left, right) if constraint.operator == ">" else subtract(right, left))
        self.inequalities += (Inequality(formula, text, constraint.place) for formula in positive)

    def _formula(self, expression: Expression) -> Formula:
        """Convert an expression of labels and defined parameters to a formula of the rows' keys."""

        def formula_of(name: str) -> Formula:
            if name in self._defined:
                return self._defined[name]
            if name not in self._table.labelled:  # names have been checked, and `pi` is the only other one
                return math.pi
            row = self._rows[self._table.labelled[name]]
            if row.is_filled_later:
                message = f"'{row.term}' is not a parameter of its own, so it cannot be constrained."
                raise ModelSyntaxError(message, expression.place)
            return value_of(row)

        return from_expression(expression, formula_of)

    def _eliminate(self, difference: Formula, left: Formula, place: Place) -> list[Formula]:
        """Solve `difference == 0` for one parameter, and list what must be positive for that solution."""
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
        for unknown in sorted(last_first, key=lambda leaf: self._rank(leaf, difference, left)):
            result = solve(difference, unknown)
            if result is None:
                continue
            solution, conditions = result
            members = self._rows_by_key[unknown.key]
            if not is_finite(solution):
                raise ModelSyntaxError("This equality has no solution.", place)
            loses_written_prior = any(row.prior for row in members) and not isinstance(solution, Leaf)
            if loses_written_prior or any(row.small_sd for row in members):
                obstacle = (
                    f"This equality makes '{members[0].term}' follow from the others, "
                    "so it cannot have a prior of its own."
                )
                continue
            self._record(unknown, solution)
            return [*conditions, *domain(solution)]
        raise ModelSyntaxError(obstacle, place)

    def _record(self, unknown: Leaf, solution: Formula) -> None:
        """Store a solution, and substitute it into the earlier ones."""
        self.solved[unknown.key] = solution
        if isinstance(solution, Leaf):
            self._rows_by_key[solution.key] += self._rows_by_key[unknown.key]
        for key, formula in self.solved.items():
            if unknown in leaves(formula):
                self.solved[key] = self.reduced(formula)

    def _rank(self, unknown: Leaf, difference: Formula, left: Formula) -> tuple[bool, ...]:
        """Return a sort key that puts first the parameter that an equality is best solved for.

        Best is one that needs no division by another parameter, then a covariance, whose scale depends on
        variances, and then one that stands alone on the left.
        """
        linear = linear_parts(difference, unknown)
        has_constant_slope = linear is not None and isinstance(linear[0], float)
        is_covariance = self._rows_by_key[unknown.key][0].kind == "covariance"
        return not has_constant_slope, not is_covariance, unknown != left
