"""A plan as an overparameterized JAGS program, with its data and starting values.

Latent variables are sampled, every node is univariate normal, and covariances are carried by phantom
variables. Working means and gamma mixtures add parameters that the data do not identify and that
speed up Gibbs sampling; they leave the plan's posterior as it is.
"""

from collections.abc import Iterator, Sequence

from semsyntax.arrays import Array
from semsyntax.backends.jags.equations import arrange
from semsyntax.backends.jags.factorizations import loop_determinant, phantoms
from semsyntax.backends.jags.priors import Node, half_t_node, is_half_t, prior_node, shifted_node
from semsyntax.backends.symbols import Line, Symbols, describe, grouped, number, product, total
from semsyntax.plan.centring import centred_intercepts, find_shifts
from semsyntax.plan.coordinates import Point, cell_value
from semsyntax.plan.parts import Cell, Parameter, Plan
from semsyntax.resources import render

_RESERVED = ("N", "i", "T", "I", "in", "for", "var", "data", "model", "prior_scale", "prior_location")


def program(plan: Plan) -> str:
    return Program(plan).source


class Program:
    """The residuals of `faint` variables are sampled non-centred, as an SD times a standard normal node."""

    def __init__(self, plan: Plan, faint: Sequence[int] = ()) -> None:
        self._plan = plan
        self._block = block = plan.block
        self._symbols = symbols = Symbols(plan, _RESERVED)
        self._equations = arrange(block, faint)
        self._names = [symbols.fresh(name) for name in block.names]
        self._zeros: list[str] = []
        self._standardized = {v: self._fresh("z", v) for v in faint if v in self._equations.solved_for}

        self._working_means = {
            variable: self._fresh("working_mean", variable) for variable in self._movable()
        }
        shifts = find_shifts(block.paths, plan.parameters, block.latent, self._working_means)
        self._shifts = {shift.variable: shift for shift in shifts}
        has_origin = {path.source for path in block.paths if path.source in block.observed}
        has_origin |= set(block.indices(block.structure.covariates))  # PyJAGS refuses data that go unused
        has_origin |= {shift.variable for shift in shifts if shift.intercept is None}
        self._origins = {variable: self._fresh("origin", variable) for variable in sorted(has_origin)}
        self._levels = {
            s.intercept: self._fresh("level", s.variable) for s in shifts if s.intercept is not None
        }

        self._precisions: dict[int, str] = {}  # by variance parameter
        self._nodes = [self._prior(k, parameter) for k, parameter in enumerate(plan.parameters)]
        self._sets = [phantoms(block, found, symbols) for found in block.covariance_sets]
        self._weights = {member: own for found in self._sets for member, own in found.weights.items()}
        self._unique = {member: name for found in self._sets for member, name in found.variances.items()}
        loaded_on = sorted({variable for own in self._weights.values() for variable in own})
        self._phantoms = {variable: self._fresh("phantom", variable) for variable in loaded_on}
        self.source = self._render()

    @property
    def monitors(self) -> list[str]:
        """The nodes that hold the plan's stated coordinates."""
        return self._symbols.stated

    def data(self) -> dict[str, Array | int]:
        columns = zip(self._block.observed, self._block.data.cases.T, strict=True)
        return {"N": self._block.data.size, **{self._names[variable]: column for variable, column in columns}}

    def inits(self, sampled: Array, point: Point, cases: Array, residuals: Array) -> dict[str, Array | float]:
        """Starting values for one chain. `cases` and `residuals` have a column for each variable."""
        inits: dict[str, Array | float] = dict.fromkeys(self._working_means.values(), 0.0)
        for k, node in enumerate(self._nodes):
            inits[node.name] = node.start(sampled[k] if k in self._levels else point.stated[k])
        for variable, name in self._standardized.items():
            inits[name] = (
                residuals[:, variable] / cell_value(self._block.variances[variable], point.values) ** 0.5
            )
        for variable in self._block.latent:
            if variable not in self._equations.solved_for.values():
                inits[self._names[variable]] = cases[:, variable] - point.origins.get(variable, 0.0)
        return inits

    def _fresh(self, prefix: str, variable: int) -> str:
        return self._symbols.fresh(prefix, self._block.names[variable])

    def _movable(self) -> list[int]:
        """The factors with a fixed mean whose indicators' intercepts can offset a working one."""
        block, centred = self._block, centred_intercepts(self._plan.parameters)
        measured = [path for path in block.paths if path.target not in block.latent]
        pinned = {path.source for path in measured if path.target not in centred}
        movable = {path.source for path in measured} - pinned - set(centred)
        return [
            variable
            for variable in block.latent
            if variable in movable and variable not in self._equations.solved_for
        ]

    def _prior(self, k: int, parameter: Parameter) -> Node:
        symbols, variable = self._symbols, parameter.cell.target
        name, arguments = symbols.stated[k], symbols.prior_arguments(parameter)
        if k in self._levels:
            shift = total(map(self._at_origin, self._shifts[variable].paths))
            return shifted_node(name, self._levels[k], shift, parameter.prior, arguments)
        conjugate = variable not in self._block.covarying and variable not in self._standardized
        if is_half_t(parameter.prior) and conjugate:
            self._precisions[k] = self._fresh("prec", variable)
            return half_t_node(name, self._precisions[k], self._fresh("rate", variable), arguments)
        return prior_node(name, parameter.prior, arguments, symbols)

    def _render(self) -> str:
        block = self._block
        loops = [
            loop_determinant(block, block.indices(loop), self._symbols) for loop in block.structure.loops
        ]
        cases = [line for variable in self._equations.into for line in self._equation(variable)]
        cases += self._jacobian([pivot for _, pivots in loops for pivot in pivots])
        priors = [
            (statement, "" if position else describe(parameter))
            for node, parameter in zip(self._nodes, self._plan.parameters, strict=True)
            for position, statement in enumerate(node.statements)
        ]
        lkj = list(self._lkj())
        return render(
            "jags/model.jags.j2",
            renamed={new: old for new, old in zip(self._names, block.names, strict=True) if new != old},
            observed=[self._names[variable] for variable in block.observed],
            open_priors=self._symbols.open_priors,
            sample_means={self._origins[v]: self._names[v] for v in block.observed if v in self._origins},
            zeros=self._zeros,
            cases=cases,
            priors=priors + lkj,
            origins=list(self._latent_origins()),
            phantoms=[(statement, "") for found in self._sets for statement in found.statements],
            loops=[(statement, "") for statements, _ in loops for statement in statements],
        )

    def _equation(self, variable: int) -> Iterator[Line]:
        equations, node = self._equations, f"{self._names[variable]}[i]"
        unknown = equations.solved_for.get(variable)
        terms = [self._constant(variable)]
        terms += (self._effect(path) for path in equations.into[variable] if path.source != unknown)
        terms += (
            f"{weight} * {self._phantoms[k]}[i]" for k, weight in self._weights.get(variable, {}).items()
        )
        if variable in self._standardized:
            yield f"{self._standardized[variable]}[i] ~ dnorm(0, 1)", ""
            terms.append(product(self._symbols.sd(variable), f"{self._standardized[variable]}[i]"))
        mean = total(terms)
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
                f"the equation of {self._block.names[variable]}, solved",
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
                    f"{self._zero(self._block.names[variable], '[i]')} ~ {residual}",
                    "the density of its residual",
                )
        if variable in self._block.latent and variable not in {
            *equations.explicit,
            *equations.solved_for.values(),
        }:
            yield f"{node} ~ dunif(-1e30, 1e30)", "flat: the equations give its density"

    def _constant(self, variable: int) -> str:
        """What an equation adds to the effects of its predictors, each measured from its origin."""
        shift, intercept = self._shifts.get(variable), self._block.intercepts[variable]
        own = (
            self._levels[shift.intercept]
            if shift and shift.intercept is not None
            else self._symbols.value(intercept)
        )
        absorbed = shift.paths if shift else ()
        rest = [
            path
            for path in self._equations.into[variable]
            if path.source in self._origins and path not in absorbed
        ]
        return total([own, self._working_means.get(variable, "0"), *map(self._at_origin, rest)])

    def _effect(self, path: Cell) -> str:
        predictor = f"{self._names[path.source]}[i]"
        if path.source not in self._block.latent:
            predictor = f"({predictor} - {self._origins[path.source]})"
        return product(self._symbols.value(path), predictor)

    def _at_origin(self, path: Cell) -> str:
        return product(self._symbols.value(path), self._origins[path.source])

    def _precision(self, variable: int) -> str:
        cell = self._block.variances[variable]
        if variable in self._unique:
            return f"1 / {self._unique[variable]}"
        if cell.parameter is None:
            return "1" if cell.value == 1 else f"1 / {number(cell.value)}"
        if self._plan.parameters[cell.parameter].prior.quantity == "prec":
            return self._symbols.stated[cell.parameter]
        return self._precisions.get(cell.parameter) or f"1 / {self._symbols.value(cell)}"

    def _latent_origins(self) -> Iterator[Line]:
        for variable, shift in self._shifts.items():
            if shift.intercept is not None:
                continue
            origin = total(map(self._at_origin, shift.paths))
            if working := self._working_means.get(variable):
                # Five standard errors of the factor's mean: loose enough to move, and free of units.
                yield f"{working} ~ dnorm(0, N / 25 * {self._precision(variable)})", ""
                origin = f"-{working}" if origin == "0" else f"{origin} - {working}"
            yield f"{self._origins[variable]} <- {origin}", ""

    def _jacobian(self, pivots: list[str]) -> Iterator[Line]:
        divisors = [
            self._symbols.value(path)
            for path in self._equations.inverted.values()
            if path.parameter is not None
        ]
        if pivots or divisors:
            factor = " / ".join([product(*pivots), *map(grouped, divisors)])
            yield (
                f"{self._zero('jacobian', '[i]')} ~ dexp(abs({factor}))",
                "from the residuals to the variables",
            )

    def _lkj(self) -> Iterator[Line]:
        for found in self._block.covariance_sets:
            if found.lkj != 1:
                shares = (
                    f"{self._unique[k]} / {self._symbols.value(self._block.variances[k])}"
                    for k in found.members[1:]
                )
                yield (
                    f"{self._zero('lkj', '')} ~ dexp(pow({product(*shares)}, {number(found.lkj)} - 1))",
                    "lkj",
                )

    def _zero(self, purpose: str, index: str) -> str:
        """An observed zero. Under dexp(f) it multiplies the density by f."""
        self._zeros.append(self._symbols.fresh("zero", purpose) + index)
        return self._zeros[-1]
