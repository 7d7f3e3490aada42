"""A plan's formulas as data: a list of operations, each on two earlier entries of one vector."""

from collections import Counter

from semsyntax.backends.stan.binding import FUNCTION_NAMES
from semsyntax.backends.stan.matrices import Entry
from semsyntax.frontend.algebra.formula import Apply, Formula, Leaf, apply, combine
from semsyntax.plan.parts import Block, Cell, Origin, Plan

_UNARY = ("exp", "log", "abs", "sin", "cos", "tan", "asin", "acos", "atan", "tanh", "atanh")
# The Stan code of each operation on the operands a and b. The program tries them in this order.
OPERATIONS = {
    **{operator: f"a {operator} b" for operator in "*+-/^"},
    "sqrt": "sqrt(a)",
    **{name: f"{name}(a)" for name in _UNARY},
    **{name: f"{code}({'a, b' if name in {'max', 'min'} else 'a'})" for name, code in FUNCTION_NAMES.items()},
}

# A section of the vector (parameters, known numbers or results), and a zero-based index within it.
type Node = tuple[int, int]

_PARAMETER, _KNOWN, _RESULT = range(3)


class Tape:
    """Records the way from the parameters to every value. Ask for `positions` once all nodes are made."""

    def __init__(self, plan: Plan) -> None:
        self._parameter_count = len(plan.parameters)
        self._known: dict[float, Node] = {}
        self._results: dict[tuple[str, Node, Node], Node] = {}  # by operation and operands
        # The derived values and the steps of the priors, which are recorded only once something needs them.
        self._derived_formulas = [derived.value for derived in (*plan.derived, *plan.joint_prior.steps)]
        self._derived_nodes: dict[int, Node] = {}
        self._origins: dict[Origin, Node] = {}  # see plan/centring.py
        self.stated: list[Node] = [(_PARAMETER, k) for k in range(self._parameter_count)]
        self.terms: list[Node] = []  # the nodes that are added to the log density

        self._record_reparameterizations(plan)
        self._values = [self._node(parameter.value) for parameter in plan.parameters]
        if not plan.prior_only:
            for block in plan.blocks:
                self._record_shifts(block)
        self.under_prior = list(self.stated)  # by parameter, what its prior is evaluated at
        self._record_priors(plan)

    def entry(self, entry: Entry) -> Node:
        """Return the node of a matrix entry's value on lavaan's scale, and record it if it is new."""
        if not isinstance(entry, Cell):
            return self._node(entry)
        if entry.slot is None:
            return self._node(entry.value)
        if entry.slot < self._parameter_count:
            return self._values[entry.slot]
        return self._node(Leaf(entry.slot))

    def positions(self, nodes: list[Node]) -> list[int]:
        """Return the nodes' positions in the program's vector `value`, counted from 1."""
        starts = (1, 1 + self._parameter_count, 1 + self._parameter_count + len(self._known))
        return [starts[section] + index for section, index in nodes]

    def arrays(self) -> dict[str, list[int] | list[float]]:
        """Return the tape as Stan data: the known numbers, and each operation's code and operands."""
        codes = {name: code for code, name in enumerate(OPERATIONS, 1)}
        return {
            "known": list(self._known),
            "operation": [codes[name] for name, _, _ in self._results],
            "first_at": self.positions([first for _, first, _ in self._results]),
            "second_at": self.positions([second for _, _, second in self._results]),
        }

    def _record_reparameterizations(self, plan: Plan) -> None:
        """Record the way from each reparameterized parameter to its stated quantity, and the Jacobian."""
        for reparameterization in plan.region.reparameterizations:
            if reparameterization.jacobian is not None:
                self.terms.append(self._apply("log", self._node(reparameterization.jacobian)))
            self.stated[reparameterization.parameter] = self._node(reparameterization.stated)

    def _record_shifts(self, block: Block) -> None:
        """Record a block's origins, and take the shifts off its centred intercepts."""
        means = map(self._node, block.data.mean.tolist())
        self._origins.update(zip(block.observed_origins, means, strict=True))
        for shift in block.shifts:
            amount = self._node(shift.amount)
            k = shift.intercept
            if k is None:
                self._origins[Origin(block.key, shift.variable)] = amount
            else:
                self._values[k] = self.stated[k] = self._apply("-", self.stated[k], amount)

    def _record_priors(self, plan: Plan) -> None:
        """Record the standardized values that priors are on, their Jacobian, and the joint prior's terms."""
        for k, parameter in enumerate(plan.parameters):
            if parameter.multiplier != 1:
                self.under_prior[k] = self._apply("*", self.stated[k], self._node(parameter.multiplier))
        counts = Counter(parameter.multiplier for parameter in plan.parameters)
        jacobian = combine((float(count), apply("log", multiplier)) for multiplier, count in counts.items())
        self.terms += [self._node(term) for term in (jacobian, *plan.joint_prior.terms) if term != 0]

    def _node(self, formula: Formula) -> Node:
        """Record the operations of a formula, and return the node of its result."""
        match formula:
            case float(value):
                return self._known.setdefault(value, (_KNOWN, len(self._known)))
            case Leaf(Origin() as origin):
                return self._origins[origin]
            case Leaf(k) if k < self._parameter_count:
                return self.stated[k]
            case Leaf(k):
                if k not in self._derived_nodes:
                    self._derived_nodes[k] = self._node(self._derived_formulas[k - self._parameter_count])
                return self._derived_nodes[k]
            case Apply("+", operands, weights, constant):
                terms = [
                    self._node(operand)
                    if weight == 1
                    else self._apply("*", self._node(weight), self._node(operand))
                    for weight, operand in zip(weights, operands, strict=True)
                ]
                if constant:
                    terms.append(self._node(constant))
                return self._sum(terms)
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
        """Return the node of an operation's result, which is recorded only once for the same operands."""
        return self._results.setdefault((operation, first, second or first), (_RESULT, len(self._results)))
