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
from semsyntax.plan.scaling.scales import Variable
from semsyntax.plan.thresholds import response_scale, threshold_order, with_tied_thresholds


class Values:
    """The slot and the formula of every value in a plan.

    `leads` and `priors` have each parameter's leading row and its prior. `means` has, for each block, the
    sample means of its continuous variables.

    The equations' formulas have rows' keys as their leaves. The formulas made here have slots.
    """

    def __init__(
        self,
        equations: Equations,
        leads: Sequence[Row],
        priors: Sequence[Prior],
        means: Sequence[Mapping[str, float]],
    ) -> None:
        self._blocks = equations.blocks
        self._means = means
        rows = [row for block in equations.blocks for row in block.rows]
        tied_items = () if equations.rules_of_format_1 else with_tied_thresholds(equations)
        self._sharing_thresholds = {item: items for items in tied_items for item in items}
        self._rows_by_name = {row.name: row for row in rows}
        self._variances = {(row.block, row.lhs): row for row in rows if row.kind == "variance"}
        self._leads = {row.key: row for row in leads}
        self._priors = {row.key: prior for row, prior in zip(leads, priors, strict=True)}
        self._derived_formulas: Mapping[str, Formula] = equations.solved | equations.composed
        self._value = cache(self._build_value)
        self._written_out = cache(self._write_out)

        derived_keys = self._derived_keys_in_order()
        first_rows = {row.key: row for block in equations.blocks[::-1] for row in block.reported[::-1]}
        self.slots = {key: slot for slot, key in enumerate([*self._leads, *derived_keys])}
        self.of_parameters = [self._value(key) for key in self._leads]  # their values on lavaan's scale
        self.derived = tuple(
            Derived(key, self._in_slots(self._derived_formulas[key]), first_rows.get(key))
            for key in derived_keys
        )

    def of_stated(self, formula: Formula) -> Formula:
        """Rewrite a formula of rows' keys as one of the parameters' stated quantities alone."""
        return self._without_derived(self._in_slots(formula))

    def of_key(self, key: str) -> Formula:
        """Return a row's value on lavaan's scale."""
        return self._value(key)

    def ordered_thresholds(self) -> Iterator[Inequality]:
        """Yield the inequalities on the stated quantities that keep each item's thresholds in order."""
        for block in self._blocks:
            for low, high, inequality in threshold_order(block.reported):
                item = self._standardizing_item(low)
                if item and item == self._standardizing_item(high):  # the response's mean and SD cancel
                    formula = subtract(Leaf(self.slots[high.key]), Leaf(self.slots[low.key]))
                else:
                    formula = self.of_stated(inequality.formula)
                    if formula == 0:
                        raise inequality.error(f"'{low.term}' and '{high.term}' cannot be equal.")
                yield replace(inequality, formula=formula)

    def _standardizing_item(self, threshold: Row) -> Variable | None:
        """Return the item on whose standardized response a threshold's prior is stated, if there is one."""
        lead = self._leads.get(threshold.key)
        if lead is None or self._priors[lead.key].quantity != STANDARDIZED:
            return None
        return lead.block, lead.lhs

    def _in_slots(self, formula: Formula) -> Formula:
        """Rewrite a formula of rows' keys as one of stated quantities and derived values."""
        return substitute(formula, lambda leaf: self._value(leaf.key))

    def _without_derived(self, formula: Formula) -> Formula:
        """Replace each derived value in a formula of slots by its formula of the stated quantities."""
        return substitute(
            formula, lambda leaf: leaf if leaf.key < len(self._leads) else self._written_out(leaf.key)
        )

    def _write_out(self, slot: int) -> Formula:
        """Return a derived value as a formula of the stated quantities alone."""
        return self._without_derived(self.derived[slot - len(self._leads)].value)

    def _build_value(self, key: str) -> Formula:
        """Return a key's value on lavaan's scale, as a formula of stated quantities and derived values."""
        if key in self._derived_formulas:
            return Leaf(self.slots[key])
        lead, prior = self._leads[key], self._priors[key]
        if lead.kind == "variance":
            return power(Leaf(self.slots[key], sign=1), POWERS[prior.quantity])
        stated = Leaf(self.slots[key])
        inputs = [self._in_slots(formula) for formula in self._inputs(lead)]
        if lead.kind == "covariance":
            return multiply(stated, *(power(variance, 0.5) for variance in inputs))
        if prior.quantity == STANDARDIZED:
            variance, mean = inputs
            return add(multiply(stated, power(variance, 0.5)), mean)
        return add(*inputs, stated)

    def _inputs(self, lead: Row) -> list[Formula]:
        """Return what a parameter's value depends on besides its stated quantity, as formulas of keys.

        A covariance needs its two variances, and a standardized threshold the variance and the mean of its
        response. Under approximate invariance, a row needs the value that it stays near.
        """
        if lead.kind == "covariance":
            return [value_of(self._variances[lead.block, name]) for name in (lead.lhs, lead.rhs)]
        if self._priors[lead.key].quantity == STANDARDIZED:
            return self._average_response_scale((lead.block, lead.lhs))
        return [value_of(self._rows_by_name[lead.near])] if lead.near else []

    def _average_response_scale(self, item: Variable) -> list[Formula]:
        """Return a response's variance and mean, averaged over the items that share its thresholds."""
        items = self._sharing_thresholds.get(item, [item])
        by_item = [
            response_scale(self._blocks[block - 1].rows, name, self._means[block - 1])
            for block, name in items
        ]
        return [
            combine((1 / len(items), moment) for moment in moments) for moments in zip(*by_item, strict=True)
        ]

    def _derived_keys_in_order(self) -> list[str]:
        """Return the keys of the derived values, each after those that it uses."""
        if not self._derived_formulas:
            return []
        inputs = {key: self._inputs(lead) for key, lead in self._leads.items()}
        inputs |= {key: [formula] for key, formula in self._derived_formulas.items()}
        keys_used = {
            key: [leaf.key for formula in formulas for leaf in leaves(formula)]
            for key, formulas in inputs.items()
        }
        rows = self._rows_by_name
        try:
            order = list(TopologicalSorter(keys_used).static_order())
        except CycleError as error:
            cycle = error.args[1][1:]
            involved = [f"'{rows[key].term}'" for key in cycle if key in rows]
            raise SemError(
                f"{listing(involved)}: a covariance's scale comes from its variances, so they cannot in turn "
                "follow from it, as they do here through a constraint or a composite."
            ) from None
        undefined = [key for key in order if key not in inputs]
        if undefined:
            raise SemError(f"A constraint uses '{rows[undefined[0]].term}', which a zero variance rules out.")
        return [key for key in order if key in self._derived_formulas]
