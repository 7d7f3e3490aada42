"""Numbers the values, and writes each as a formula of the quantities that the priors are stated on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from graphlib import CycleError, TopologicalSorter

from semsyntax.errors import SemError, listing
from semsyntax.frontend.algebra.formula import (
    Formula,
    Leaf,
    add,
    combine,
    leaves,
    multiply,
    power,
    substitute,
    subtract,
)
from semsyntax.frontend.analysis.constraints import Inequality, value_of
from semsyntax.frontend.analysis.equations import Equations
from semsyntax.frontend.priors.prior import POWERS, STANDARDIZED, Prior
from semsyntax.frontend.table.rows import Row
from semsyntax.plan.parts import Derived
from semsyntax.plan.thresholds import response_scale, threshold_order, with_tied_thresholds


class Values:
    """`leads` and `priors` are by parameter; `means`, of the continuous variables, is by block."""

    def __init__(
        self,
        equations: Equations,
        leads: Sequence[Row],
        priors: Sequence[Prior],
        means: Sequence[Mapping[str, float]],
    ) -> None:
        self._blocks, self._means = equations.blocks, means
        rows = [row for block in equations.blocks for row in block.rows]
        tied = () if equations.rules_of_format_1 else with_tied_thresholds(equations)
        self._sharing_thresholds = {item: items for items in tied for item in items}
        self._named = {row.name: row for row in rows}
        self._variances = {(row.block, row.lhs): row for row in rows if row.kind == "variance"}
        self._leads = {row.key: (row, prior) for row, prior in zip(leads, priors, strict=True)}
        self._formulas: Mapping[str, Formula] = equations.solved | equations.composed
        order = self._order()
        self.slots = {key: slot for slot, key in enumerate([*self._leads, *order])}
        first_rows = {row.key: row for block in equations.blocks[::-1] for row in block.reported[::-1]}
        self._value, self._written_out = cache(self._value_of), cache(self._write_out)
        self.of_parameters = [self._value(key) for key in self._leads]
        self.derived = tuple(
            Derived(key, self._stated(self._formulas[key]), first_rows.get(key)) for key in order
        )

    def of_stated(self, formula: Formula) -> Formula:
        """A formula of rows' keys as one of the parameters alone."""
        return self._without_derived(self._stated(formula))

    def of_key(self, key: str) -> Formula:
        """Return a row's value on lavaan's scale."""
        return self._value(key)

    def ordered_thresholds(self) -> Iterator[Inequality]:
        for block in self._blocks:
            for low, high, inequality in threshold_order(block.reported):
                ends = [self._leads.get(row.key) for row in (low, high)]
                scales = {
                    end and end[1].quantity == STANDARDIZED and (end[0].block, end[0].lhs) for end in ends
                }
                if len(scales) == 1 and all(scales):  # the response's mean and SD cancel
                    yield replace(
                        inequality, formula=subtract(Leaf(self.slots[high.key]), Leaf(self.slots[low.key]))
                    )
                elif (formula := self.of_stated(inequality.formula)) == 0:
                    raise inequality.error(f"'{low.term}' and '{high.term}' cannot be equal.")
                else:
                    yield replace(inequality, formula=formula)

    def _stated(self, formula: Formula) -> Formula:
        return substitute(formula, lambda leaf: self._value(leaf.key))

    def _without_derived(self, formula: Formula) -> Formula:
        return substitute(
            formula, lambda leaf: leaf if leaf.key < len(self._leads) else self._written_out(leaf.key)
        )

    def _write_out(self, slot: int) -> Formula:
        return self._without_derived(self.derived[slot - len(self._leads)].value)

    def _value_of(self, key: str) -> Formula:
        if key in self._formulas:
            return Leaf(self.slots[key])
        row, prior = self._leads[key]
        stated = Leaf(self.slots[key], sign=int(row.kind == "variance"))
        if row.kind == "variance":
            return power(stated, POWERS[prior.quantity])
        inputs = [self._stated(formula) for formula in self._inputs(row)]
        if row.kind == "covariance":
            return multiply(stated, *(power(variance, 0.5) for variance in inputs))
        if prior.quantity == STANDARDIZED:
            return add(multiply(stated, power(inputs[0], 0.5)), inputs[1])
        return add(*inputs, stated)

    def _inputs(self, lead: Row) -> list[Formula]:
        """The other values that a parameter's own depends on."""
        if lead.kind == "covariance":
            return [value_of(self._variances[lead.block, name]) for name in (lead.lhs, lead.rhs)]
        if self._leads[lead.key][1].quantity == STANDARDIZED:
            items = self._sharing_thresholds.get((lead.block, lead.lhs), [(lead.block, lead.lhs)])
            scales = [response_scale(self._blocks[b - 1].rows, item, self._means[b - 1]) for b, item in items]
            return [combine((1 / len(items), part) for part in own) for own in zip(*scales, strict=True)]
        return [value_of(self._named[lead.near])] if lead.near else []

    def _order(self) -> list[str]:
        """The keys of the derived values, each after those that it uses."""
        if not self._formulas:
            return []
        uses = {key: self._inputs(row) for key, (row, _) in self._leads.items()}
        uses |= {key: [formula] for key, formula in self._formulas.items()}
        graph = {key: [leaf.key for formula in own for leaf in leaves(formula)] for key, own in uses.items()}
        try:
            order = list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            involved = [f"'{self._named[key].term}'" for key in error.args[1][1:] if key in self._named]
            raise SemError(
                f"{listing(involved)}: a covariance's scale comes from its variances, so they cannot in turn "
                "follow from it, as they do here through a constraint or a composite."
            ) from None
        for key in order:
            if key not in uses:
                raise SemError(
                    f"A constraint uses '{self._named[key].term}', which a zero variance rules out."
                )
        return [key for key in order if key in self._formulas]
