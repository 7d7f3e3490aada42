"""One block of a JAGS program: its loop over cases, and the nodes that only that loop uses."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from semsyntax.algebra.formula import power
from semsyntax.arrays import Array
from semsyntax.backends.jags.equations import Equations, arrange
from semsyntax.backends.jags.factorizations import lkj_factor, loop_determinant, phantoms
from semsyntax.backends.symbols import Line, Symbols, grouped, number, product, total
from semsyntax.plan.centring import find_shifts
from semsyntax.plan.coordinates import cell_value
from semsyntax.plan.parts import Block, Cell, Plan
from semsyntax.plan.tables import answer_cuts, cuts_of


class BlockWriter:
    """By the time of `context()`, `precisions` names the precision nodes of the variances that have one.

    On level 2, `below` is level 1. A split variable's node here is its cluster effect, which holds any origin
    of its part below; its node there is the data.
    """

    def __init__(
        self,
        plan: Plan,
        block: Block,
        symbols: Symbols,
        precisions: Mapping[int, str],
        faint: Sequence[int],
        below: BlockWriter | None,
    ) -> None:
        self._plan, self._symbols, self._precisions, self.block = plan, symbols, precisions, block
        self._suffix = f"_g{block.group}" * (plan.blocks[-1].group > 1) + "_l2" * bool(below)
        self._count = symbols.fresh("N", self._suffix) if self._suffix else "N"
        self._equations = Equations({}, {}, set()) if plan.prior_only else arrange(block, faint)
        self._names = [symbols.fresh(name, self._suffix) for name in block.names]
        self._incomplete = block.indices(block.sample.incomplete) if block.sample else []
        self._incomplete = [variable for variable in self._incomplete if variable not in block.thresholds]
        self._cluster = symbols.fresh("cluster", self._suffix) if block.split and not below else ""
        self._effects: dict[int, str] = {}  # on level 1, by split variable: its cluster's effect
        self._carried: dict[int, str] = {}  # on level 2, by split variable: the origin that it holds
        if below:
            self._incomplete = sorted({*self._incomplete, *block.split})
            for part, variable in zip(below.block.split, block.split, strict=True):
                below._effects[part] = f"{self._names[variable]}[{below._cluster}[i]]"
                self._carried |= {variable: below._origins[part]} if part in below._origins else {}
        self._ends = {v: (self._fresh("from", v), self._fresh("to", v)) for v in block.thresholds}
        self._cuts = symbols.fresh("cuts", self._suffix) if block.thresholds else ""
        # An item that nothing else depends on needs no node for its response.
        self._collapsed = (
            set(block.indices(block.ordinal.alone if block.thresholds else ())) & self._equations.explicit
        )
        self._zeros: list[str] = []
        self._standardized = {v: self._fresh("z", v) for v in faint if v in self._equations.solved_for}

        self._working_means = {
            variable: self._fresh("working_mean", variable) for variable in self._movable()
        }
        shifts = () if plan.prior_only else find_shifts(block, self._working_means)
        self._shifts = {shift.variable: shift for shift in shifts}
        has_origin = {path.source for path in block.paths if path.source not in block.unmeasured}
        has_origin |= set(block.indices(block.structure.covariates))  # PyJAGS refuses data that go unused
        has_origin |= {shift.variable for shift in shifts if shift.intercept is None}
        self._origins: dict[int, str] = {
            v: self._fresh("origin", v) for v in sorted(has_origin) if not plan.prior_only
        }
        # By centred intercept: the node that is sampled, and what it has added.
        self.levels = {
            s.intercept: (
                self._fresh("level", s.variable),
                total([*map(self._at_origin, s.paths), self._carried.get(s.variable, "0")]),
            )
            for s in shifts
            if s.intercept is not None
        }

        self._sets = [phantoms(block, found, symbols, self._suffix) for found in block.covariance_sets]
        self._weights = {member: own for found in self._sets for member, own in found.weights.items()}
        self._unique = {member: name for found in self._sets for member, name in found.variances.items()}
        loaded_on = sorted({variable for own in self._weights.values() for variable in own})
        self._phantoms = {variable: self._fresh("phantom", variable) for variable in loaded_on}

    def is_plain(self, variance: Cell) -> bool:
        """Whether the variance is used only as that of one normal node."""
        own = self.block.variances[variance.target] is variance
        return own and variance.target not in {*self.block.covarying, *self._standardized, *self._collapsed}

    def data(self) -> dict[str, Array | float]:
        sample, observed = self.block.data, self.block.observed
        return {
            self._count: sample.size,
            **{
                self._names[variable]: column
                for variable, column in zip(observed, sample.cases.T, strict=True)
                if variable in self._data_nodes
            },
            **({self._cluster: sample.cluster + 1.0} if sample.cluster is not None else {}),
            **dict(self._answers()),
            **{
                self._origins[v]: sample.mean[observed.index(v)]
                for v in self._at_sample_means
                if v in self._incomplete
            },
        }

    def inits(
        self, values: Array, origins: Mapping[int, Array], cases: Array, residuals: Array
    ) -> dict[str, Array | float]:
        """`cases` and `residuals` have a column for each variable."""
        block = self.block
        inits: dict[str, Array | float] = dict.fromkeys(self._working_means.values(), 0.0)
        for variable, name in self._standardized.items():
            inits[name] = residuals[:, variable] / cell_value(block.variances[variable], values) ** 0.5
        for variable in block.latent:
            if variable not in self._equations.solved_for.values():
                inits[self._names[variable]] = cases[:, variable] - origins.get(variable, 0.0)
        for variable in self._ends.keys() - self._collapsed:
            inits[self._names[variable]] = cases[:, variable]
        for variable in set(self._incomplete) - set(self._equations.solved_for.values()):
            absent = np.isnan(block.data.cases[:, block.observed.index(variable)])
            inits[self._names[variable]] = np.where(absent, cases[:, variable], np.nan)
        return inits

    def context(self) -> dict[str, Any]:
        """For the template."""
        block, sampling = self.block, not self._plan.prior_only
        loops = [
            loop_determinant(block, block.indices(own), self._symbols)
            for own in block.structure.loops
            if sampling
        ]
        cases = [line for variable in self._equations.into for line in self._equation(variable)]
        cases += self._jacobian([pivot for _, pivots in loops for pivot in pivots])
        joint_priors = list(self._joint_priors())
        means = self._at_sample_means
        cuts = enumerate(cuts_of(block) if self._ends and sampling else (), 1)
        return {
            "count": self._count,
            "unit": "clusters" if block.structure.level > 1 else "cases",
            "where": self._suffix.replace("_g", " of group ").replace("_l2", " on level 2"),
            "observed": [self._names[variable] for variable in self._data_nodes]
            + [name for ends in self._ends.values() for name in ends]
            + [self._cluster] * bool(self._cluster),
            "cuts": [
                (f"{self._cuts}[{at}] <- {self._symbols.value(c) if isinstance(c, Cell) else number(c)}", "")
                for at, c in cuts
            ],
            "renamed": {
                n: old for n, old in zip(self._names, block.names, strict=True) if n != old + self._suffix
            },
            "given_means": [self._origins[v] for v in means if v in self._incomplete],
            "computed_data": [
                *(f"{self._origins[v]} <- 0" for v in self._ends if v in self._origins),
                *(
                    f"{self._origins[v]} <- mean({self._names[v]})"
                    for v in means
                    if v not in self._incomplete
                ),
                *(
                    f"for (i in 1:{self._count}) {{ {z} <- 0 }}" if "[" in z else f"{z} <- 0"
                    for z in self._zeros
                ),
            ],
            "cases": cases,
            "joint_priors": joint_priors,
            "origins": list(self._latent_origins()),
            "phantoms": [(statement, "") for found in self._sets for statement in found.statements],
            "loops": [(statement, "") for statements, _ in loops for statement in statements],
        }

    @property
    def _data_nodes(self) -> list[int]:
        hidden = {*self._ends, *self.block.split * (self.block.structure.level > 1)}
        return [variable for variable in self.block.observed if variable not in hidden]

    @property
    def _at_sample_means(self) -> list[int]:
        """The variables whose origin is their mean in the data."""
        return [v for v in self._origins if v not in self.block.unmeasured and v not in self._ends]

    def _answers(self) -> Iterator[tuple[str, Array]]:
        block = self.block
        for item, (column, names) in enumerate(zip(block.items, self._ends.values(), strict=True)):
            answers = np.nan_to_num(block.data.cases[:, column], nan=-1).astype(int)
            for name, end in zip(names, answer_cuts(block, np.array(item), answers), strict=True):
                yield name, end + 1.0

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

    def _equation(self, variable: int) -> Iterator[Line]:
        equations, node = self._equations, f"{self._names[variable]}[i]"
        unknown = equations.solved_for.get(variable)
        terms = [self._constant(variable), self._effects.get(variable, "0")]
        terms += (self._effect(path) for path in equations.into[variable] if path.source != unknown)
        terms += (
            f"{weight} * {self._phantoms[k]}[i]" for k, weight in self._weights.get(variable, {}).items()
        )
        if variable in self._standardized:
            yield f"{self._standardized[variable]}[i] ~ dnorm(0, 1)", ""
            terms.append(
                product(
                    self._symbols.sd(self.block.variances[variable]), f"{self._standardized[variable]}[i]"
                )
            )
        mean = total(terms)
        low, high = (f"{self._cuts}[{end}[i]]" for end in self._ends.get(variable, ("", "")))
        if variable in self._collapsed:
            expected, sd = (
                f"{self._fresh('mu', variable)}[i]",
                self._symbols.sd(self.block.variances[variable]),
            )
            above, below = (
                f"phi({end} - {expected})" if sd == "1" else f"phi(({end} - {expected}) / {grouped(sd)})"
                for end in (high, low)
            )
            yield f"{expected} <- {mean}", ""
            yield (
                f"{self._zero(self.block.names[variable], '[i]')} ~ dexp({above} - {below} + 1e-300)",
                "its answer's probability",
            )
            return
        if variable in self._ends:
            yield (
                f"{self._zero('outside', '[i]')} ~ dbern({node} < {low} || {node} > {high})",
                "the response gives the answer",
            )
        if unknown == variable:
            yield f"{node} <- {mean}", ""
        elif unknown is not None:
            slope = self._symbols.value(equations.inverted[variable])
            solution = (
                f"{node} - {grouped(mean)}"
                if slope == "1"
                else f"({node} - {grouped(mean)}) / {grouped(slope)}"
            )
            yield (
                f"{self._names[unknown]}[i] <- {solution}",
                f"the equation of {self.block.names[variable]}, solved",
            )
        else:
            if variable in self._phantoms:
                expected = f"{self._fresh('mu', variable)}[i]"
                yield f"{expected} <- {mean}", ""
                yield f"{self._phantoms[variable]}[i] <- {node} - {expected}", ""
                mean = expected
            if variable in equations.explicit:
                yield f"{node} ~ dnorm({mean}, {self._precision(variable)})", ""
            else:
                residual = f"dnorm({node} - {grouped(mean)}, {self._precision(variable)})"
                yield (
                    f"{self._zero(self.block.names[variable], '[i]')} ~ {residual}",
                    "the density of its residual",
                )
        unknown_somewhere = (
            variable in self.block.latent or variable in self._incomplete or variable in self._ends
        )
        if unknown_somewhere and variable not in {*equations.explicit, *equations.solved_for.values()}:
            yield f"{node} ~ dunif(-1e30, 1e30)", "flat: the equations give its density"

    def _constant(self, variable: int) -> str:
        """What an equation adds to the effects of its predictors, each measured from its origin."""
        shift, intercept = self._shifts.get(variable), self.block.intercepts[variable]
        own = (
            self.levels[shift.intercept][0]
            if shift and shift.intercept is not None
            else self._symbols.value(intercept)
        )
        absorbed = shift.paths if shift else ()
        rest = [
            path
            for path in self._equations.into[variable]
            if path.source in self._origins and path not in absorbed
        ]
        carried = "0" if shift and shift.intercept is not None else self._carried.get(variable, "0")
        return total([own, self._working_means.get(variable, "0"), carried, *map(self._at_origin, rest)])

    def _effect(self, path: Cell) -> str:
        predictor = f"{self._names[path.source]}[i]"
        if path.source not in self.block.latent:
            predictor = f"({predictor} - {self._effects.get(path.source) or self._origins[path.source]})"
        return product(self._symbols.value(path), predictor)

    def _at_origin(self, path: Cell) -> str:
        origin, carried = self._origins[path.source], self._carried.get(path.source)
        return product(self._symbols.value(path), f"({origin} - {carried})" if carried else origin)

    def _precision(self, variable: int) -> str:
        cell = self.block.variances[variable]
        if variable in self._unique:
            return f"1 / {self._unique[variable]}"
        if cell.slot is not None and cell.slot in self._precisions:
            return self._precisions[cell.slot]
        return self._symbols.formula(power(self._plan.formula(cell), -1.0))

    def _latent_origins(self) -> Iterator[Line]:
        for variable, shift in self._shifts.items():
            if shift.intercept is not None:
                continue
            origin = total(map(self._at_origin, shift.paths))
            if working := self._working_means.get(variable):
                # Five standard errors of the factor's mean: loose enough to move, and free of units.
                yield f"{working} ~ dnorm(0, {self._count} / 25 * {self._precision(variable)})", ""
                origin = f"-{working}" if origin == "0" else f"{origin} - {working}"
            yield f"{self._origins[variable]} <- {origin}", ""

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
