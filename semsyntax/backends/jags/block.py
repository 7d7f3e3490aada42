"""One block of a JAGS program: its loop over cases, and the nodes that only that loop uses."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from semsyntax.backends.jags.equations import DirectedEquations, arrange
from semsyntax.backends.jags.factorizations import lkj_factor, loop_determinant, phantoms
from semsyntax.backends.symbols import Line, Symbols, group_suffix, grouped, product, total
from semsyntax.frontend.algebra.formula import Formula, power
from semsyntax.plan.centring import Centring
from semsyntax.plan.coordinates import Point, cell_value
from semsyntax.plan.parts import Block, Cell, Origin, Plan
from semsyntax.support.arrays import Array


@dataclass(frozen=True)
class Writing:
    """What the loops of one program share."""

    plan: Plan
    symbols: Symbols
    # By variance parameter, the name of its precision node if it has one. The priors fill this in, after the
    # loops are made and before any is asked for its `context`.
    precisions: Mapping[int, str]
    noncentred: Callable[
        [Block], Sequence[int]
    ]  # the variables whose residuals are an SD times a unit normal


class CaseLoop:
    """Writes one univariate normal equation for each variable of a block.

    Every predictor is measured from its origin; see plan/centring.py. A family that has other kinds of nodes
    overrides the methods under "What a family may change".
    """

    unit = "cases"  # what the loop runs over, for the comment on the data

    def __init__(
        self, writing: Writing, block: Block, suffix: str = "", carried: Mapping[Origin, str] | None = None
    ) -> None:
        """`suffix` ends every name, after the group's own. `carried` names the origins of the level below."""
        plan, symbols = writing.plan, writing.symbols
        self.block = block
        self._plan = plan
        self._symbols = symbols
        self._precisions = writing.precisions
        self._suffix = group_suffix(plan, block) + suffix
        self._count = symbols.fresh("N", self._suffix) if self._suffix else "N"
        noncentred = writing.noncentred(block)
        self._equations = DirectedEquations({}, {}, set()) if plan.prior_only else arrange(block, noncentred)
        self.names = [symbols.fresh(name, self._suffix) for name in block.names]
        self._zeros: list[str] = []
        self._standardized = {v: self._fresh("z", v) for v in noncentred if v in self._equations.solved_for}
        self._working_means = {
            variable: self._fresh("working_mean", variable) for variable in self._movable()
        }

        self._carried = self._carried_origins()
        self._centring = Centring(block, plan.formula, self._carried)
        self.shifts = () if plan.prior_only else self._centring.shifts(self._working_means)
        self._shift_of = {shift.variable: shift for shift in self.shifts}
        has_origin = {path.source for path in block.paths if path.source not in block.unmeasured}
        has_origin |= set(block.indices(block.structure.covariates))  # PyJAGS refuses data that go unused
        has_origin |= {shift.variable for shift in self.shifts if shift.intercept is None}
        self._origins = {v: self._fresh("origin", v) for v in sorted(has_origin) if not plan.prior_only}
        self.origin_names = {
            **(carried or {}),
            **{Origin(block.key, v): name for v, name in self._origins.items()},
        }
        # By parameter: the node that is sampled in place of an intercept, and what has been added to it.
        self.centred_intercepts = {
            shift.intercept: (self._fresh("level", shift.variable), self._code(shift.amount))
            for shift in self.shifts
            if shift.intercept is not None
        }

        self._sets = [phantoms(block, members, symbols, self._suffix) for members in block.covariance_sets]
        self._weights = {member: row for factored in self._sets for member, row in factored.weights.items()}
        self._unique = {
            member: name for factored in self._sets for member, name in factored.variances.items()
        }
        loaded_on = sorted({variable for row in self._weights.values() for variable in row})
        self._phantoms = {variable: self._fresh("phantom", variable) for variable in loaded_on}

    def is_plain(self, variance: Cell) -> bool:
        """Say whether a variance is used only as that of one normal node, which keeps its prior conjugate."""
        is_this_blocks = self.block.variances[variance.target] is variance
        return is_this_blocks and variance.target not in {*self.block.covarying, *self._standardized}

    def data(self) -> dict[str, Array | float]:
        """Return the data of the loop by name, with NaN for NA."""
        sample, observed = self.block.data, self.block.observed
        return {
            self._count: sample.size,
            **{
                self.names[variable]: sample.cases[:, observed.index(variable)]
                for variable in self._data_nodes
            },
            **self._index_data(),
            **{
                self._origins[v]: sample.mean[observed.index(v)]
                for v in self._at_sample_means
                if v in self._incomplete
            },
        }

    def inits(self, point: Point, cases: Array, residuals: Array) -> dict[str, Array | float]:
        """Return the starting values of the loop's nodes, from arrays of shape (cases, variables)."""
        block, solved = self.block, set(self._equations.solved_for.values())
        inits: dict[str, Array | float] = dict.fromkeys(self._working_means.values(), 0.0)
        for variable, name in self._standardized.items():
            inits[name] = residuals[:, variable] / cell_value(block.variances[variable], point.values) ** 0.5
        for variable in block.latent:
            if variable not in solved:
                origin = point.origins.get(Origin(block.key, variable), 0.0)
                inits[self.names[variable]] = cases[:, variable] - origin
        for variable in set(self._incomplete) - solved:
            absent = np.isnan(block.data.cases[:, block.observed.index(variable)])
            inits[self.names[variable]] = np.where(absent, cases[:, variable], np.nan)
        return inits

    def context(self) -> dict[str, Any]:
        """Return the block's statements by section, for the template."""
        block = self.block
        loops = [
            loop_determinant(block, block.indices(loop), self._symbols)
            for loop in (() if self._plan.prior_only else block.structure.loops)
        ]
        cases = [line for variable in self._equations.into for line in self._equation(variable)]
        cases += self._jacobian([pivot for _, pivots in loops for pivot in pivots])
        joint_priors = list(self._joint_priors())
        return {
            "count": self._count,
            "unit": self.unit,
            "where": self._suffix.replace("_g", " of group ").replace("_l", " on level "),
            "observed": [self.names[variable] for variable in self._data_nodes] + self._index_names(),
            "sections": self._sections(),
            "renamed": {
                new: old
                for new, old in zip(self.names, block.names, strict=True)
                if new != old + self._suffix
            },
            "given_means": [self._origins[v] for v in self._at_sample_means if v in self._incomplete],
            "computed_data": list(self._computed_data()),
            "cases": cases,
            "joint_priors": joint_priors,
            "origins": list(self._latent_origins()),
            "phantoms": [(statement, "") for factored in self._sets for statement in factored.statements],
            "loops": [(statement, "") for statements, _ in loops for statement in statements],
        }

    # What a family may change.

    @property
    def _data_nodes(self) -> list[int]:
        """The observed variables whose values JAGS is given."""
        return self.block.observed

    @property
    def _incomplete(self) -> list[int]:
        """The observed variables whose nodes JAGS samples wherever the data have no value."""
        return self.block.indices(self.block.sample.incomplete) if self.block.sample else []

    @property
    def _at_sample_means(self) -> list[int]:
        """The variables whose origin is their mean in the data."""
        return [variable for variable in self._origins if variable not in self.block.unmeasured]

    def _is_sampled(self, variable: int) -> bool:
        """Say whether a variable's node is unknown for any case."""
        return variable in self.block.latent or variable in self._incomplete

    def _carried_origins(self) -> Mapping[int, Origin]:
        """Return, by variable, the origin from the level below that its node holds."""
        return {}

    def _offset(self, variable: int) -> str | None:
        """Return the code of anything besides this block's own equation that a variable's node holds."""
        return None

    def _index_names(self) -> list[str]:
        """List the data vectors that hold positions, not values."""
        return []

    def _index_data(self) -> dict[str, Array]:
        return {}

    def _sections(self) -> dict[str, list[Line]]:
        """Return further statements outside the loop, by the comment that heads them."""
        return {}

    def _computed_data(self) -> Iterator[str]:
        for variable in self._at_sample_means:
            if variable not in self._incomplete:
                yield f"{self._origins[variable]} <- mean({self.names[variable]})"
        for zero in self._zeros:
            yield f"for (i in 1:{self._count}) {{ {zero} <- 0 }}" if "[" in zero else f"{zero} <- 0"

    def _distribution(self, variable: int, mean: str) -> Iterator[Line]:
        """Yield the statements that tie a variable to the mean that its equation gives it."""
        equations, node = self._equations, f"{self.names[variable]}[i]"
        unknown = equations.solved_for.get(variable)
        if unknown == variable:
            yield f"{node} <- {mean}", ""
        elif unknown is not None:
            slope = self._symbols.value(equations.inverted[variable])
            solution = f"{node} - {grouped(mean)}"
            if slope != "1":
                solution = f"({solution}) / {grouped(slope)}"
            yield (
                f"{self.names[unknown]}[i] <- {solution}",
                f"the equation of {self.block.names[variable]}, solved",
            )
        else:
            yield from self._normal_density(variable, node, mean)
        if self._is_sampled(variable) and variable not in {
            *equations.explicit,
            *equations.solved_for.values(),
        }:
            yield f"{node} ~ dunif(-1e30, 1e30)", "flat: the equations give its density"

    # The same for every family.

    def _equation(self, variable: int) -> Iterator[Line]:
        unknown = self._equations.solved_for.get(variable)
        terms = [self._constant(variable), self._offset(variable) or "0"]
        terms += (self._effect(path) for path in self._equations.into[variable] if path.source != unknown)
        terms += (
            f"{weight} * {self._phantoms[k]}[i]" for k, weight in self._weights.get(variable, {}).items()
        )
        if variable in self._standardized:
            z = f"{self._standardized[variable]}[i]"
            yield f"{z} ~ dnorm(0, 1)", ""
            terms.append(product(self._symbols.sd(self.block.variances[variable]), z))
        yield from self._distribution(variable, total(terms))

    def _normal_density(self, variable: int, node: str, mean: str) -> Iterator[Line]:
        if variable in self._phantoms:
            expected = f"{self._fresh('mu', variable)}[i]"
            yield f"{expected} <- {mean}", ""
            yield f"{self._phantoms[variable]}[i] <- {node} - {expected}", ""
            mean = expected
        if variable in self._equations.explicit:
            yield f"{node} ~ dnorm({mean}, {self._precision(variable)})", ""
        else:
            residual = f"dnorm({node} - {grouped(mean)}, {self._precision(variable)})"
            yield (
                f"{self._zero(self.block.names[variable], '[i]')} ~ {residual}",
                "the density of its residual",
            )

    def _constant(self, variable: int) -> str:
        """Return what an equation adds to the effects of its predictors, each measured from its origin."""
        shift = self._shift_of.get(variable)
        centred = shift.intercept if shift else None
        if centred is None:
            intercept = self._symbols.value(self.block.intercepts[variable])
        else:
            intercept = self.centred_intercepts[centred][0]
        absorbed = shift.paths if shift else ()
        rest = [
            path
            for path in self._equations.into[variable]
            if path.source in self._origins and path not in absorbed
        ]
        remainder = self._centring.amount(variable, rest, with_carried=centred is None)
        return total([intercept, self._working_means.get(variable, "0"), self._code(remainder)])

    def _effect(self, path: Cell) -> str:
        predictor = f"{self.names[path.source]}[i]"
        if path.source not in self.block.latent:
            predictor = f"({predictor} - {self._offset(path.source) or self._origins[path.source]})"
        return product(self._symbols.value(path), predictor)

    def _code(self, amount: Formula) -> str:
        return self._symbols.formula(amount, self.origin_names)

    def _latent_origins(self) -> Iterator[Line]:
        for shift in self.shifts:
            if shift.intercept is not None:
                continue
            origin = self._code(shift.amount)
            if working := self._working_means.get(shift.variable):
                # Five standard errors of the factor's mean: loose enough to move, and free of units.
                yield f"{working} ~ dnorm(0, {self._count} / 25 * {self._precision(shift.variable)})", ""
                origin = f"-{working}" if origin == "0" else f"{origin} - {working}"
            yield f"{self._origins[shift.variable]} <- {origin}", ""

    def _fresh(self, prefix: str, variable: int) -> str:
        return self._symbols.fresh(prefix, self.block.names[variable], self._suffix)

    def _movable(self) -> list[int]:
        """The factors with a fixed mean whose indicators' intercepts can offset a working one."""
        block = self.block
        # An intercept that other cells share could not offset it there.
        alone = {v for v, k in block.centred.items() if len(self._plan.parameters[k].cells) == 1}
        measured = [path for path in block.paths if path.target not in block.latent]
        pinned = {path.source for path in measured if path.target not in alone}
        movable = (
            {path.source for path in measured} - pinned - set(block.centred) - set(self._equations.solved_for)
        )
        return [variable for variable in block.latent if variable in movable and not self._plan.prior_only]

    def _precision(self, variable: int) -> str:
        cell = self.block.variances[variable]
        if variable in self._unique:
            return f"1 / {self._unique[variable]}"
        if cell.slot is not None and cell.slot in self._precisions:
            return self._precisions[cell.slot]
        return self._symbols.formula(power(self._plan.formula(cell), -1.0))

    def _jacobian(self, pivots: list[str]) -> Iterator[Line]:
        divisors = [
            self._symbols.value(path) for path in self._equations.inverted.values() if path.slot is not None
        ]
        if pivots or divisors:
            factor = " / ".join([product(*pivots), *map(grouped, divisors)])
            yield (
                f"{self._zero('jacobian', '[i]')} ~ dexp(abs({factor}))",
                "from the residuals to the variables",
            )

    def _joint_priors(self) -> Iterator[Line]:
        for found in self.block.covariance_sets:
            if self._plan.prior_only and found.can_be_indefinite:  # otherwise the cases' density sees to it
                smallest = f"min({', '.join(self._unique[k] for k in found.members)})"
                yield f"{self._zero('indefinite', '')} ~ dbern({smallest} <= 0)", "positive definite"
            if found.lkj != 1:
                factor = lkj_factor(self.block, found, self._unique, self._symbols)
                yield f"{self._zero('lkj', '')} ~ dexp({factor})", "lkj"

    def _zero(self, purpose: str, index: str) -> str:
        """An observed zero. Under dexp(f) it multiplies the density by f."""
        self._zeros.append(self._symbols.fresh("zero", purpose, self._suffix) + index)
        return self._zeros[-1]
