"""Rewrites a design's formulas in the slots of one plan, with that plan's anchors at their values."""

import math
from collections.abc import Sequence
from functools import cache

from semsyntax.frontend.algebra.formula import Formula, Leaf, add, apply, divide, multiply, power, substitute
from semsyntax.frontend.priors.defaults import rounded
from semsyntax.frontend.priors.prior import Prior
from semsyntax.plan.parts import Derived, JointPrior
from semsyntax.plan.scaling.design import Anchor, PriorDesign, fixed_values
from semsyntax.plan.scaling.prior import Sphere, anchor_log_density
from semsyntax.plan.values import Values


class JointPriorWriter:
    """Writes a plan's joint prior and its parameters' multipliers.

    `anchors` has an anchor for each scale, or is empty.
    """

    def __init__(self, design: PriorDesign, anchors: Sequence[Anchor], values: Values) -> None:
        self._design = design
        self._values = values
        self._anchor_values = fixed_values(anchors)
        self._steps: list[Derived] = []
        self._leaf = cache(self._convert_leaf)
        self.multipliers = {
            key: self._converted(multiplier)
            for key, multiplier in design.multipliers.items()
            if key not in self._anchor_values
        }
        self.ordinary_priors: dict[str, Prior] = {}  # by key, where a sphere comes down to one ordinary prior
        terms = [self._log_density(design.spheres[number], anchor) for number, anchor in enumerate(anchors)]
        varying_terms = tuple(term for term in terms if not isinstance(term, float))
        self.joint_prior = JointPrior(tuple(self._steps), varying_terms)

    def _log_density(self, sphere: Sphere, anchor: Anchor) -> Formula:
        """Return the log density of one scale's sphere and anchor, or 0 if an ordinary prior replaces it."""
        design = self._design
        if anchor.spread:  # the prior is the same at every scale, so any density on the scale cancels
            ratio = divide(Leaf(self._values.slots[anchor.key]), design.stated_value(anchor))
            working_prior = multiply(-0.5 / anchor.spread**2, power(apply("log", ratio), 2.0))
            return add(self._converted(sphere.log_density), working_prior)
        if anchor.key not in design.multipliers:  # it is a coordinate of this or another sphere
            # Fixing a coordinate at c multiplies the density by |c|, and by 2 if it has a sign.
            is_variance = design.members[anchor.key][0].kind == "variance"
            of_fixing = math.log(anchor.value) / 2 if is_variance else math.log(2 * abs(anchor.value))
            return add(self._converted(sphere.log_density), of_fixing)
        prior, _ = design.priors[anchor.key]
        multiplier = self._converted(design.multipliers[anchor.key])
        if len(sphere.keys) == 1 and multiplier == Leaf(self._values.slots[sphere.keys[0]]):
            # The factor's SD is the marker's standardized loading, but for the marker's value.
            arguments = (*prior.arguments[:-1], rounded(prior.arguments[-1] / abs(anchor.value)))
            self.ordinary_priors[sphere.keys[0]] = Prior(prior.distribution, arguments, "sd")
            return 0.0
        prior_scale: Formula = prior.arguments[-1]
        if math.isnan(prior.arguments[-1]):  # there are no data to give it
            prior_scale = self._new_step(f"prior scale {anchor.key}", math.nan, sign=1)
        of_anchor = anchor_log_density(prior, multiply(abs(anchor.value), multiplier), prior_scale)
        return add(self._converted(sphere.log_density), of_anchor)

    def _converted(self, formula: Formula) -> Formula:
        """Rewrite a formula of the design's keys and steps as one of the plan's slots and steps."""
        return substitute(formula, lambda leaf: self._leaf(leaf))

    def _convert_leaf(self, leaf: Leaf) -> Formula:
        """Convert an anchor, a row's value, or a step. A step that is left with no work is written out."""
        if leaf.key in self._anchor_values:
            return self._anchor_values[leaf.key]
        if leaf.key not in self._design.steps:
            return self._values.of_key(leaf.key)
        formula = self._converted(self._design.steps[leaf.key])
        is_number = isinstance(formula, float) and not math.isnan(formula)
        if is_number or isinstance(formula, Leaf):
            return formula
        return self._new_step(leaf.key, formula, leaf.sign)

    def _new_step(self, name: str, formula: Formula, sign: int) -> Leaf:
        """Add a step to the joint prior, and return the leaf that stands for it."""
        self._steps.append(Derived(name, formula, None))
        return Leaf(len(self._values.slots) + len(self._steps) - 1, sign)
