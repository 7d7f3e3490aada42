"""A design's formulas in one plan's own numbering, with its anchors at their values."""

import math
from collections.abc import Sequence
from functools import cache

from semsyntax.frontend.algebra.formula import Formula, Leaf, add, multiply, substitute
from semsyntax.frontend.priors.defaults import rounded
from semsyntax.frontend.priors.prior import Prior
from semsyntax.plan.parts import Derived, JointPrior
from semsyntax.plan.scaling.design import Anchor, PriorDesign
from semsyntax.plan.scaling.prior import anchor_log_density
from semsyntax.plan.values import Values


class JointPriorWriter:
    """`anchors` has one for each scale, or none."""

    def __init__(self, design: PriorDesign, anchors: Sequence[Anchor], values: Values) -> None:
        self._design, self._values, self._fixed = design, values, dict(anchors)
        self._steps: list[Derived] = []
        self._leaf = cache(self._convert_leaf)
        self.multipliers = {
            key: self._converted(own) for key, own in design.multipliers.items() if key not in self._fixed
        }
        self.own_priors: dict[str, Prior] = {}  # by key, where a sphere comes down to one ordinary prior
        terms = [self._term(number, anchor) for number, anchor in enumerate(anchors)]
        self.joint_prior = JointPrior(
            tuple(self._steps), tuple(term for term in terms if not isinstance(term, float))
        )

    def _term(self, number: int, anchor: Anchor) -> Formula:
        """Return the log density of one scale's sphere and anchor."""
        design, sphere = self._design, self._design.spheres[number]
        if anchor.key not in design.multipliers:  # it is a coordinate of this or another sphere
            is_variance = design.members[anchor.key][0].kind == "variance"
            at_anchor = math.log(anchor.value) / 2 if is_variance else math.log(2 * abs(anchor.value))
            return add(self._converted(sphere.log_density), at_anchor)
        prior, multiplier = design.priors[anchor.key][0], self._converted(design.multipliers[anchor.key])
        if len(sphere.keys) == 1 and multiplier == Leaf(self._values.slots[sphere.keys[0]]):
            # The factor's SD is the marker's standardized loading, but for the marker's value.
            arguments = (*prior.arguments[:-1], rounded(prior.arguments[-1] / abs(anchor.value)))
            self.own_priors[sphere.keys[0]] = Prior(prior.distribution, arguments, "sd")
            return 0.0
        scale: Formula = prior.arguments[-1]
        if math.isnan(prior.arguments[-1]):
            scale = self._step(f"prior scale {anchor.key}", math.nan, 1)
        of_anchor = anchor_log_density(prior, multiply(abs(anchor.value), multiplier), scale)
        return add(self._converted(sphere.log_density), of_anchor)

    def _converted(self, formula: Formula) -> Formula:
        return substitute(formula, lambda leaf: self._leaf(leaf))

    def _convert_leaf(self, leaf: Leaf) -> Formula:
        if leaf.key in self._fixed:
            return self._fixed[leaf.key]
        if leaf.key not in self._design.steps:
            return self._values.of_key(leaf.key)
        formula = self._converted(self._design.steps[leaf.key])
        is_number = isinstance(formula, float) and not math.isnan(formula)
        return formula if is_number or isinstance(formula, Leaf) else self._step(leaf.key, formula, leaf.sign)

    def _step(self, name: str, formula: Formula, sign: int) -> Leaf:
        self._steps.append(Derived(name, formula, None))
        return Leaf(len(self._values.slots) + len(self._steps) - 1, sign)
