"""One block of a JAGS program: its loop over cases, and the nodes that only that loop uses."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from semsyntax.backends.jags.equations import DirectedEquations, arrange
from semsyntax.backends.jags.factorizations import lkj_factor, loop_determinant, phantoms
from semsyntax.backends.jags.tuning import Tuning
from semsyntax.backends.symbols import Line, Symbols, group_suffix, grouped, negated, product, total
from semsyntax.frontend.algebra.formula import Formula, Leaf, multiply, power, substitute, subtract
from semsyntax.plan.centring import Centring
from semsyntax.plan.coordinates import Point, cell_value
from semsyntax.plan.parts import Block, Cell, Origin, Plan, Shift
from semsyntax.support.arrays import Array


@dataclass(frozen=True)
class ProgramContext:
    """What the loops of one program share."""

    plan: Plan
    symbols: Symbols
    # By variance parameter, the name of its precision node if it has one. The priors fill this in, after the
    # loops are made and before any is asked for its `context`.
    precisions: Mapping[int, str]
    tuning: Tuning


class CaseLoop:
    """Writes one univariate normal equation for each variable of a block.

    Every predictor is measured from its origin; see plan/centring.py. A family that has other kinds of nodes
    overrides the methods under "What a family may change".
    """

    unit = "cases"  # what the loop runs over, for the comment on the data

    def __init__(
        self,
        writing: ProgramContext,
        block: Block,
        suffix: str = "",
        carried: Mapping[Origin, str] | None = None,
    ) -> None:
        """Arrange the block's equations, and name its nodes.

        `suffix` ends every name, after the group's own. `carried` names the origins of the level below.
        """
        plan = writing.plan
        symbols = writing.symbols
        self.block = block
        self._plan = plan
        self._symbols = symbols
        self._precisions = writing.precisions
        self._suffix = group_suffix(plan, block) + suffix
        self._count = symbols.fresh("N", self._suffix) if self._suffix else "N"
        noncentred = writing.tuning.noncentred.get(block, ())
        self._equations = DirectedEquations({}, {}, set()) if plan.prior_only else arrange(block, noncentred)
        self.names = [symbols.fresh(name, self._suffix) for name in block.names]
        self._zeros: list[str] = []  # the observed zeros that `_zero` has made
        # By noncentred variable, the standard normal node behind its residual.
        self._standardized = {
            variable: self._fresh("z", variable)
            for variable in noncentred
            if variable in self._equations.solved_for
        }
        self._working_means = {
            variable: self._fresh("working_mean", variable) for variable in self._movable()
        }
        self._set_up_centring(carried or {}, writing.tuning.drifts)
        self._set_up_phantoms()

    def _set_up_centring(self, carried: Mapping[Origin, str], drifts: Mapping[int, Formula]) -> None:
        """Find the block's shifts, and name its origins and its centred intercepts."""
        block = self.block
        prior_only = self._plan.prior_only
        self._carried = self._carried_origins()
        self._centring = Centring(block, self._plan.formula, self._carried)
        self.shifts = () if prior_only else self._centring.shifts(self._working_means)
        self._shift_of = {shift.variable: shift for shift in self.shifts}
        # A factor's node and its centred intercept are both measured from any drift; see tuning.py.
        self._drifts = {
            variable: drifts[k]
            for variable, k in block.centred.items()
            if k in drifts and variable in self._equations.explicit
        }
        for variable, drift in self._drifts.items():
            shift = self._shift_of.get(variable, Shift(variable, (), 0.0, block.centred[variable]))
            self._shift_of[variable] = replace(shift, amount=subtract(shift.amount, drift))
        has_origin = {path.source for path in block.paths if path.source not in block.unmeasured}
        has_origin |= {shift.variable for shift in self.shifts if shift.intercept is None}
        self._origins = {
            variable: self._fresh("origin", variable) for variable in sorted(has_origin) if not prior_only
        }
        self.origin_names = {
            **carried,
            **{Origin(block.key, variable): name for variable, name in self._origins.items()},
        }
        # The origins that are just minus a working mean, and so need no node of their own.
        self._plain_origins = {
            Origin(block.key, shift.variable): multiply(-1.0, Leaf(self._working_means[shift.variable]))
            for shift in self.shifts
            if shift.amount == 0 and shift.variable in self._working_means
        }
        # By parameter: the node that is sampled in place of an intercept, and what has been added to it.
        self.centred_intercepts = {
            shift.intercept: (self._fresh("centred", shift.variable), self._code(shift.amount))
            for shift in self._shift_of.values()
            if shift.intercept is not None
        }

    def _set_up_phantoms(self) -> None:
        """Factorize each set of covariances, and name the phantoms that other variables load on."""
        self._sets = [
            phantoms(self.block, covariances, self._symbols, self._suffix)
            for covariances in self.block.covariance_sets
        ]
        self._weights: dict[int, dict[int, str]] = {}  # by variable, its weight on each phantom
        self._unique: dict[int, str] = {}  # by variable, the variance of its phantom
        for factored in self._sets:
            self._weights |= factored.weights
            self._unique |= factored.variances
        loaded_on = sorted({variable for row in self._weights.values() for variable in row})
        self._phantoms = {variable: self._fresh("phantom", variable) for variable in loaded_on}

    def keeps_conjugacy(self, variance: Cell) -> bool:
        """Say whether a variance is used only as that of one normal node, which keeps its prior conjugate."""
        is_this_blocks = self.block.variances[variance.target] is variance
        return is_this_blocks and variance.target not in {*self.block.covarying, *self._standardized}

    def data(self) -> dict[str, Array | float]:
        """Return the data of the loop by name, with NaN for NA."""
        sample = self.block.data
        column_of = self.block.observed.index
        return {
            self._count: sample.size,
            **{self.names[variable]: sample.cases[:, column_of(variable)] for variable in self._data_nodes},
            **self._index_data(),
            **{
                self._origins[variable]: sample.mean[column_of(variable)]
                for variable in self._means_passed_as_data()
            },
        }

    def inits(self, point: Point, cases: Array, residuals: Array) -> dict[str, Array | float]:
        """Return the starting values of the loop's nodes, from arrays of shape (cases, variables)."""
        block = self.block
        solved = set(self._equations.solved_for.values())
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
        feedback_loops = () if self._plan.prior_only else block.structure.loops
        determinants = [
            loop_determinant(block, block.indices(loop), self._symbols) for loop in feedback_loops
        ]
        cases = [line for variable in self._equations.into for line in self._equation(variable)]
        if jacobian := self._jacobian([pivot for _, pivots in determinants for pivot in pivots]):
            zero = self._zero("jacobian", "[i]")
            cases.append((f"{zero} ~ dexp({jacobian})", "the Jacobian, from the residuals to the variables"))
        joint_priors = list(self._joint_priors())
        sections = self._sections(jacobian)
        return {
            "count": self._count,
            "unit": self.unit,
            "where": self._suffix.replace("_g", " of group ").replace("_l", " on level "),
            "observed": [self.names[variable] for variable in self._data_nodes] + self._index_names(),
            "sections": sections,
            "renamed": {
                new: old
                for new, old in zip(self.names, block.names, strict=True)
                if new != old + self._suffix
            },
            "given_means": [self._origins[variable] for variable in self._means_passed_as_data()],
            "computed_data": list(self._computed_data()),
            "cases": cases,
            "joint_priors": joint_priors,
            "origins": list(self._latent_origins()),
            "phantoms": [(statement, "") for factored in self._sets for statement in factored.statements],
            "loops": [(statement, "") for statements, _ in determinants for statement in statements],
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

    def _in_row(self, constant: str) -> str:
        """Return the code with which a constant, such as an intercept, enters row i."""
        return constant

    @property
    def _case_count(self) -> str:
        """The code of the number of cases that the loop stands for."""
        return self._count

    def _means_passed_as_data(self) -> list[int]:
        """List the variables whose origin is a sample mean that JAGS cannot compute, because of NAs."""
        return [variable for variable in self._at_sample_means if variable in self._incomplete]

    def _index_names(self) -> list[str]:
        """List the data vectors that hold positions, not values."""
        return []

    def _index_data(self) -> dict[str, Array]:
        """Return the vectors of `_index_names` by name, each of shape (cases,)."""
        return {}

    def _sections(self, jacobian: str) -> dict[str, list[Line]]:
        """Return further statements outside the loop, by the comment that heads them.

        `jacobian` is the code of any Jacobian that each case has.
        """
        return {}

    def _computed_data(self) -> Iterator[str]:
        """Yield the statements of the program's data block: sample means and observed zeros."""
        for variable in self._at_sample_means:
            if variable not in self._means_passed_as_data():
                yield f"{self._origins[variable]} <- mean({self.names[variable]})"
        for zero in self._zeros:
            yield f"for (i in 1:{self._count}) {{ {zero} <- 0 }}" if "[" in zero else f"{zero} <- 0"

    def _distribution(self, variable: int, mean: str) -> Iterator[Line]:
        """Yield the statements that tie a variable to the mean that its equation gives it."""
        equations = self._equations
        node = f"{self.names[variable]}[i]"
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
        is_defined = variable in equations.explicit or variable in equations.solved_for.values()
        if self._is_sampled(variable) and not is_defined:
            yield f"{node} ~ dunif(-1e30, 1e30)", "flat: the equations give its density"

    # The same for every family.

    def _equation(self, variable: int) -> Iterator[Line]:
        """Yield the statements of one variable's equation for case i."""
        unknown = self._equations.solved_for.get(variable)
        terms = [self._in_row(self._constant(variable)), self._offset(variable) or "0"]
        terms += (self._effect(path) for path in self._equations.into[variable] if path.source != unknown)
        terms += (
            f"{weight} * {self._phantoms[earlier]}[i]"
            for earlier, weight in self._weights.get(variable, {}).items()
        )
        if variable in self._standardized:
            standard_normal = f"{self._standardized[variable]}[i]"
            yield f"{standard_normal} ~ dnorm(0, 1)", ""
            terms.append(product(self._symbols.sd(self.block.variances[variable]), standard_normal))
        yield from self._distribution(variable, total(terms))

    def _normal_density(self, variable: int, node: str, mean: str) -> Iterator[Line]:
        """Yield the statements that give a variable's residual its normal density, and define its phantom."""
        if variable in self._phantoms and " " in mean:
            expected = f"{self._fresh('mu', variable)}[i]"
            yield f"{expected} <- {mean}", ""
            mean = expected
        if variable in self._equations.explicit:
            yield f"{node} ~ dnorm({mean}, {self._precision(variable)})", ""
        else:
            residual = f"dnorm({node} - {grouped(mean)}, {self._precision(variable)})"
            yield (
                f"{self._zero(self.block.names[variable], '[i]')} ~ {residual}",
                "the density of its residual",
            )
        if variable in self._phantoms:
            yield (
                f"{self._phantoms[variable]}[i] <- {total([node, '0' if mean == '0' else negated(mean)])}",
                "",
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
        other_paths = [
            path
            for path in self._equations.into[variable]
            if path.source in self._origins and path not in absorbed
        ]
        remainder = self._centring.amount(variable, other_paths, with_carried=centred is None)
        return total([intercept, self._working_means.get(variable, "0"), self._code(remainder)])

    def _effect(self, path: Cell) -> str:
        """Return the code of a path's coefficient times its predictor, measured from its origin."""
        predictor = f"{self.names[path.source]}[i]"
        if path.source not in self.block.latent:
            origin = self._offset(path.source) or self._in_row(self._origins[path.source])
            predictor = f"({predictor} - {origin})"
        elif path.source in self._drifts:
            predictor = f"({predictor} + {self._in_row(self._code(self._drifts[path.source]))})"
        return product(self._symbols.value(path), predictor)

    def _code(self, amount: Formula) -> str:
        """Return the code of a formula that may refer to origins."""
        if self._plain_origins:
            amount = substitute(amount, lambda leaf: self._plain_origins.get(leaf.key, leaf))
        working_means = {name: name for name in self._working_means.values()}
        return self._symbols.formula(amount, self.origin_names | working_means)

    def _latent_origins(self) -> Iterator[Line]:
        """Yield the statements that define the origins which shifts give, and the working means in them."""
        for shift in self.shifts:
            if shift.intercept is not None:
                continue
            origin = self._code(shift.amount)
            if working := self._working_means.get(shift.variable):
                # Five standard errors of the factor's mean: loose enough to move, and free of units.
                precision = f"{self._case_count} / 25 * {self._precision(shift.variable)}"
                yield f"{working} ~ dnorm(0, {precision.replace(' * 1 / ', ' / ')})", ""
                origin = f"{origin} - {working}"
            if Origin(self.block.key, shift.variable) not in self._plain_origins:
                yield f"{self._origins[shift.variable]} <- {origin}", ""

    def _fresh(self, prefix: str, variable: int) -> str:
        """Return an unused name for a node that belongs to one of the block's variables."""
        return self._symbols.working(prefix, self.block.names[variable], self._suffix)

    def _movable(self) -> list[int]:
        """List the factors with a fixed mean whose indicators' intercepts can offset a working mean."""
        if self._plan.prior_only:
            return []
        block = self.block
        # An intercept that other cells share could not offset it there.
        can_offset = {
            variable for variable, k in block.centred.items() if len(self._plan.parameters[k].cells) == 1
        }
        to_observed = [path for path in block.paths if path.target not in block.latent]
        pinned = {path.source for path in to_observed if path.target not in can_offset}
        sources = {path.source for path in to_observed}
        movable = sources - pinned - set(block.centred) - set(self._equations.solved_for)
        return [variable for variable in block.latent if variable in movable]

    def _precision(self, variable: int) -> str:
        """Return the code of a variable's residual precision, given the phantoms that it loads on."""
        cell = self.block.variances[variable]
        if variable in self._unique:
            return f"1 / {self._unique[variable]}"
        if cell.slot is not None and cell.slot in self._precisions:
            return self._precisions[cell.slot]
        return self._symbols.formula(power(self._plan.formula(cell), -1.0))

    def _jacobian(self, pivots: list[str]) -> str:
        """Return the code of any Jacobian of a case, from feedback loops and paths followed backwards."""
        divisors = [
            self._symbols.value(path) for path in self._equations.inverted.values() if path.slot is not None
        ]
        if not pivots and not divisors:
            return ""
        return f"abs({' / '.join([product(*pivots), *map(grouped, divisors)])})"

    def _joint_priors(self) -> Iterator[Line]:
        """Yield the prior's factors that need a whole matrix: positive definiteness and the LKJ density."""
        for covariances in self.block.covariance_sets:
            # With data, the cases' density already keeps the matrix positive definite.
            if self._plan.prior_only and covariances.can_be_indefinite:
                smallest = f"min({', '.join(self._unique[member] for member in covariances.members)})"
                yield f"{self._zero('indefinite', '')} ~ dbern({smallest} <= 0)", "positive definite"
            if covariances.lkj != 1:
                factor = lkj_factor(self.block, covariances, self._unique, self._symbols)
                yield f"{self._zero('lkj', '')} ~ dexp({factor})", "lkj"

    def _zero(self, purpose: str, index: str) -> str:
        """Declare an observed zero, and return its code. Under dexp(f) it multiplies the density by f.

        `index` is "[i]" for a zero in each case, and empty for a single one.
        """
        self._zeros.append(self._symbols.working("zero", purpose, self._suffix) + index)
        return self._zeros[-1]
