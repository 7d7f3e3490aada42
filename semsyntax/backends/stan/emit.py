"""The specialized binding: one model's own program, written to be read."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from semsyntax.backends.stan.binding import FUNCTION_NAMES, Binding, prior_term
from semsyntax.backends.stan.family import StanFamily
from semsyntax.backends.stan.functions import function_templates
from semsyntax.backends.stan.statements import array, vector
from semsyntax.backends.symbols import Line, Symbols, describe, number, shift_amounts
from semsyntax.frontend.priors.distributions import JOINT
from semsyntax.frontend.priors.prior import UNBOUNDED
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Origin, Plan
from semsyntax.support.resources import render


def program(family: StanFamily, plan: Plan) -> str:
    """Return the text of a plan's specialized program."""
    return _ProgramWriter(family, plan).source()


def bind(family: StanFamily, plan: Plan) -> Binding:
    """Return a plan's specialized program with its data."""
    writer = _ProgramWriter(family, plan)
    return Binding(
        source=writer.source(),
        data={name: value for block in writer.blocks for name, value in block.data().items()},
        coordinates=Coordinates(plan),
        inits=lambda sampled: dict(zip(writer.sampled, sampled, strict=True)),
        latent_z_sizes={
            f"scores{block.suffix}": block.latent_z_size()
            for block in writer.blocks
            if block.samples_latent_z
        },
    )


class _Substitute(NamedTuple):
    """What is sampled in place of a parameter's stated quantity."""

    prefix: str  # starts its name
    description: str  # follows the parameter's terms in the comment on its declaration


def _substitutes(plan: Plan) -> dict[int, _Substitute]:
    """Return, by parameter, the substitute of each that is not sampled as it is stated."""
    substitutes = dict.fromkeys(
        sorted(plan.partial_correlations), _Substitute("z", "as a partial correlation's z")
    )
    for reparameterization in plan.region.reparameterizations:
        k = reparameterization.parameter
        if reparameterization.bounds == UNBOUNDED:
            substitutes[k] = _Substitute("z", "as about its standardized value's z")
        else:
            substitutes[k] = _Substitute("gap", "from its bound")
    for block in plan.blocks:
        for shift in block.shifts:
            if shift.intercept is not None:
                substitutes[shift.intercept] = _Substitute("level", "centred")
    return substitutes


class _ProgramWriter:
    """Writes the parameters and priors of a specialized program, around the blocks that its family writes."""

    def __init__(self, family: StanFamily, plan: Plan) -> None:
        self._family = family
        self._plan = plan
        # Every name made here has a prefix that Stan and the templates do not use.
        self._symbols = Symbols(plan, FUNCTION_NAMES)
        self.blocks = family.writers(plan, self._symbols)
        self._substitutes = _substitutes(plan)
        self.sampled = list(self._symbols.stated)  # the names in the parameters block
        for k, (prefix, _) in self._substitutes.items():
            name = self._symbols.stated[k]
            stem = name if prefix == "gap" else name.partition("_")[2]
            self.sampled[k] = self._symbols.fresh(prefix, stem)

    def source(self) -> str:
        """Return the text of the program. Call this once, since it uses up names."""
        return render(
            f"{self._family.templates}/specialized.stan.j2",
            legend=self._legend(),
            functions=function_templates(self._functions()),
            **self._family.specialized_context(self.blocks),
            parameters=list(self._parameters()),
            derived=[*self._correlations(), *self._constraints(), *self._intercepts()],
            priors=[*self._joint_prior(), *self._univariate_priors()],
            rejection_constraints=[
                (self._symbols.formula(constraint.formula), constraint.text)
                for constraint in self._plan.region.rejection_constraints
            ],
            open_priors=self._symbols.open_priors,
        )

    def _legend(self) -> list[str]:
        """Return the lines that name the variables in each vector: once, or by group if groups differ."""
        by_group: dict[int, list[str]] = {}
        for writer in self.blocks:
            by_group.setdefault(writer.block.group, []).extend(writer.legend())
        if all(legend == by_group[1] for legend in by_group.values()):
            return by_group[1]
        return [f"In group {group}, {line}" for group, legend in by_group.items() for line in legend]

    def _functions(self) -> list[str]:
        """List the Stan functions that the program calls."""
        functions = [name for block in self.blocks for name in block.functions()]
        if self._plan.partial_correlations:
            functions.append("correlations")
        if any(covariances.has_joint_prior for covariances in self._plan.covariance_sets):
            functions.append("lkj_kernel")
        return functions

    def _parameters(self) -> Iterator[Line]:
        """Yield the declarations of the parameters block."""
        coordinates = Coordinates(self._plan)
        for k, parameter in enumerate(self._plan.parameters):
            limits = {"lower": coordinates.lower[k], "upper": coordinates.upper[k]}
            bounds = ", ".join(
                f"{side}={number(limit)}" for side, limit in limits.items() if math.isfinite(limit)
            )
            stan_type = f"real<{bounds}>" if bounds else "real"
            comment = describe(parameter)
            if k in self._substitutes:
                comment += f", {self._substitutes[k].description}"
            yield f"{stan_type} {self.sampled[k]};", comment
        for block in self.blocks:
            if block.samples_latent_z:
                yield (
                    f"vector[n_scores{block.suffix}] scores{block.suffix};",
                    "standard normal, for each case",
                )

    def _stated(self, k: int, code: str) -> Line:
        """Return the statement that defines the stated quantity of parameter k."""
        return f"real {self._symbols.stated[k]} = {code};", describe(self._plan.parameters[k])

    def _correlations(self) -> Iterator[Line]:
        """Yield the statements that turn sampled partial correlations into correlations."""
        for covariances in self._plan.covariance_sets:
            if not covariances.partial:
                continue
            parameters = covariances.parameters
            name = self._symbols.fresh("block")
            rows, columns = zip(*covariances.pairs, strict=True)
            sampled = vector(self.sampled[k] for k in parameters)
            call = f"correlations(\n{sampled}, {array(rows)}, {array(columns)})"
            yield f"tuple(vector[{len(parameters)}], real) {name} = {call};", ""
            yield f"jacobian += {name}.2;", ""
            for position, k in enumerate(parameters, 1):
                yield self._stated(k, f"{name}.1[{position}]")

    def _constraints(self) -> Iterator[Line]:
        """Yield the statements of the reparameterizations, and then those of the derived values."""
        symbols = self._symbols
        for reparameterization in self._plan.region.reparameterizations:
            k = reparameterization.parameter
            renamed = {k: self.sampled[k]}
            yield self._stated(k, symbols.formula(reparameterization.stated, renamed))
            if reparameterization.jacobian is not None:
                yield f"jacobian += log({symbols.formula(reparameterization.jacobian, renamed)});", ""
        for name, derived in zip(symbols.derived, self._plan.derived, strict=True):
            yield f"real {name} = {symbols.formula(derived.value)};", derived.row.term if derived.row else ""

    def _intercepts(self) -> Iterator[Line]:
        """Yield the statements that define origins and take the shifts off the centred intercepts."""
        origins: dict[Origin, str] = {}
        for writer in self.blocks:
            block = writer.block
            observed_origins = writer.origins()
            if not observed_origins:
                continue
            origins |= observed_origins
            for shift, amount in shift_amounts(block, self._symbols, origins, writer.suffix):
                if shift.intercept is None:
                    origin = origins[Origin(block.key, shift.variable)]
                    name = block.names[shift.variable]
                    yield f"real {origin} = {amount};", f"what its predictors add to {name}"
                else:
                    yield self._stated(shift.intercept, f"{self.sampled[shift.intercept]} - ({amount})")

    def _joint_prior(self) -> Iterator[Line]:
        """Yield the steps and the terms of the part of the prior that is made of formulas."""
        for name, code in self._symbols.prior_definitions():
            yield f"real {name} = {code};", ""
        if terms := self._plan.joint_prior.terms:
            yield (
                "",
                "Uniform on a sphere: each factor's standardized predictors and residual SD. And its marker.",
            )
            total = " + ".join(map(self._symbols.formula, terms)).replace("+ -", "- ")
            yield f"real prior_of_factors = {total};", ""
            yield "target += prior_of_factors;", ""

    def _univariate_priors(self) -> Iterator[Line]:
        """Yield one statement for each distinct prior, vectorized over the parameters that have it."""
        names_by_prior: dict[tuple[str, bool, tuple[str, ...]], list[str]] = {}
        for parameter, name in zip(self._plan.parameters, self._symbols.stated, strict=True):
            prior = parameter.prior
            arguments = tuple(self._symbols.prior_arguments(parameter))
            if prior.distribution not in JOINT:
                names_by_prior.setdefault((prior.distribution, prior.stretched, arguments), []).append(name)
        for (distribution, stretched, arguments), names in names_by_prior.items():
            if len(names) == 1:
                term = prior_term(distribution, stretched, names[0], arguments)
            else:
                term = prior_term(distribution, stretched, vector(names), arguments, count=str(len(names)))
            yield f"target += {term};", ""
