"""A plan's formulas as data: a list of operations, each on two earlier entries of one vector."""

from collections import Counter

from semsyntax.backends.stan.binding import FUNCTION_NAMES
from semsyntax.backends.stan.matrices import Entry
from semsyntax.frontend.algebra.formula import Apply, Formula, Leaf, apply, combine
from semsyntax.plan.parts import Cell, Origin, Plan

_UNARY = ("exp", "log", "abs", "sin", "cos", "tan", "asin", "acos", "atan", "tanh", "atanh")
# The Stan code of each. The program tries them in this order.
OPERATIONS = {
    **{operator: f"a {operator} b" for operator in "*+-/^"},
    "sqrt": "sqrt(a)",
    **{name: f"{name}(a)" for name in _UNARY},
    **{name: f"{code}({'a, b' if name in {'max', 'min'} else 'a'})" for name, code in FUNCTION_NAMES.items()},
}

type Node = tuple[int, int]  # a part of the vector (parameters, known numbers or results) and a place in it

_PARAMETER, _KNOWN, _RESULT = range(3)


class Tape:
    """Records the way from the parameters to every value. Ask for `positions` once all nodes are made."""

    def __init__(self, plan: Plan) -> None:
        self._count = len(plan.parameters)
        self._known: dict[float, Node] = {}
        self._results: dict[tuple[str, Node, Node], Node] = {}
        self.stated: list[Node] = [(_PARAMETER, k) for k in range(self._count)]
        self._later = [own.value for own in (*plan.derived, *plan.joint_prior.steps)]
        self._made: dict[int, Node] = {}  # those of them that anything has needed
        self._origins: dict[Origin, Node] = {}  # see plan/centring.py
        self.terms = []  # to be added to the log density
        for gap in plan.region.reparameterizations:
            self.terms += [] if gap.width is None else [self._apply("log", self._node(gap.width))]
            self.stated[gap.parameter] = self._node(gap.stated)
        self._values = [self._node(parameter.value) for parameter in plan.parameters]
        for block in () if plan.prior_only else plan.blocks:
            means = map(self._node, block.data.mean.tolist())
            self._origins.update(zip(block.observed_origins, means, strict=True))
            for shift in block.shifts:
                amount = self._node(shift.amount)
                if (k := shift.intercept) is None:
                    self._origins[Origin(block.key, shift.variable)] = amount
                else:
                    self._values[k] = self.stated[k] = self._apply("-", self.stated[k], amount)
        self.under_prior = list(self.stated)  # by parameter, what its prior is evaluated at
        for k, parameter in enumerate(plan.parameters):
            if parameter.multiplier != 1:
                self.under_prior[k] = self._apply("*", self.stated[k], self._node(parameter.multiplier))
        counts = Counter(parameter.multiplier for parameter in plan.parameters)
        jacobian = combine((float(count), apply("log", multiplier)) for multiplier, count in counts.items())
        self.terms += [self._node(term) for term in (jacobian, *plan.joint_prior.terms) if term != 0]

    def entry(self, entry: Entry) -> Node:
        if isinstance(entry, Cell):
            if entry.slot is None:
                return self._node(entry.value)
            return self._values[entry.slot] if entry.slot < self._count else self._node(Leaf(entry.slot))
        return self._node(entry)

    def positions(self, nodes: list[Node]) -> list[int]:
        starts = (1, 1 + self._count, 1 + self._count + len(self._known))
        return [starts[part] + place for part, place in nodes]

    def arrays(self) -> dict[str, list[int] | list[float]]:
        codes = {name: code for code, name in enumerate(OPERATIONS, 1)}
        return {
            "known": list(self._known),
            "operation": [codes[name] for name, _, _ in self._results],
            "first_at": self.positions([first for _, first, _ in self._results]),
            "second_at": self.positions([second for _, _, second in self._results]),
        }

    def _node(self, formula: Formula) -> Node:
        match formula:
            case float(value):
                return self._known.setdefault(value, (_KNOWN, len(self._known)))
            case Leaf(Origin() as origin):
                return self._origins[origin]
            case Leaf(k) if k < self._count:
                return self.stated[k]
            case Leaf(k):
                if k not in self._made:
                    self._made[k] = self._node(self._later[k - self._count])
                return self._made[k]
            case Apply("+", parts, weights, constant):
                terms = [
                    self._node(part)
                    if weight == 1
                    else self._apply("*", self._node(weight), self._node(part))
                    for weight, part in zip(weights, parts, strict=True)
                ]
                return self._sum(terms + ([self._node(constant)] if constant else []))
            case Apply("^", (base, 2.0)):
                return self._apply("*", self._node(base), self._node(base))
            case Apply("^", (base, 0.5)):
                return self._apply("sqrt", self._node(base))
        return self._apply(formula.function, *map(self._node, formula.parts))

    def _sum(self, terms: list[Node]) -> Node:
        total = terms[0]
        for term in terms[1:]:
            total = self._apply("+", total, term)
        return total

    def _apply(self, operation: str, first: Node, second: Node | None = None) -> Node:
        return self._results.setdefault((operation, first, second or first), (_RESULT, len(self._results)))
