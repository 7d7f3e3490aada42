"""The specialized binding: one model's own program, written to be read."""

import math
from collections.abc import Iterator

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
    return _Writer(family, plan).source()


def bind(family: StanFamily, plan: Plan) -> Binding:
    writer = _Writer(family, plan)
    return Binding(
        writer.source(),
        {name: value for block in writer.blocks for name, value in block.data().items()},
        Coordinates(plan),
        lambda sampled: dict(zip(writer.sampled, sampled, strict=True)),
        {f"scores{block.suffix}": block.latent_z_size() for block in writer.blocks if block.samples_latent_z},
    )


class _Writer:
    def __init__(self, family: StanFamily, plan: Plan) -> None:
        self._family = family
        self._plan = plan
        # Every name made here has a prefix that Stan and the templates do not use.
        self._symbols = symbols = Symbols(plan, FUNCTION_NAMES)
        self.blocks = family.writers(plan, symbols)
        shifted = [
            shift.intercept for block in plan.blocks for shift in block.shifts if shift.intercept is not None
        ]
        self._in_place_of = {
            **dict.fromkeys(sorted(plan.partial), ("z", "as a partial correlation's z")),
            **{
                gap.parameter: ("z", "as about its standardized value's z")
                if gap.bounds == UNBOUNDED
                else ("gap", "from its bound")
                for gap in plan.region.reparameterizations
            },
            **dict.fromkeys(shifted, ("level", "centred")),
        }
        self.sampled = list(symbols.stated)
        for k, (prefix, _) in self._in_place_of.items():
            name = symbols.stated[k]
            self.sampled[k] = symbols.fresh(prefix, name if prefix == "gap" else name.partition("_")[2])

    def source(self) -> str:
        legends: dict[int, list[str]] = {}
        for writer in self.blocks:
            legends.setdefault(writer.block.group, []).extend(writer.legend())
        by_group = [f"In group {group}, {line}" for group, legend in legends.items() for line in legend]
        functions = [name for block in self.blocks for name in block.functions()]
        functions += ["correlations"] * bool(self._plan.partial)
        functions += ["lkj_kernel"] * any(found.has_joint_prior for found in self._plan.covariance_sets)
        return render(
            f"{self._family.templates}/specialized.stan.j2",
            legend=legends[1] if all(legend == legends[1] for legend in legends.values()) else by_group,
            functions=function_templates(functions),
            **self._family.specialized_context(self.blocks),
            parameters=list(self._parameters()),
            derived=[*self._correlations(), *self._constraints(), *self._intercepts()],
            priors=list(self._priors()),
            rejection_constraints=[
                (self._symbols.formula(wall.formula), wall.text)
                for wall in self._plan.region.rejection_constraints
            ],
            open_priors=self._symbols.open_priors,
        )

    def _parameters(self) -> Iterator[Line]:
        coordinates = Coordinates(self._plan)
        for k, parameter in enumerate(self._plan.parameters):
            limits = {"lower": coordinates.lower[k], "upper": coordinates.upper[k]}
            bounds = ", ".join(f"{side}={number(at)}" for side, at in limits.items() if math.isfinite(at))
            comment = ", ".join([describe(parameter), *self._in_place_of.get(k, ())[1:]])
            yield f"real{bounds and f'<{bounds}>'} {self.sampled[k]};", comment
        for block in self.blocks:
            if block.samples_latent_z:
                yield (
                    f"vector[n_scores{block.suffix}] scores{block.suffix};",
                    "standard normal, for each case",
                )

    def _stated(self, k: int, code: str) -> Line:
        return f"real {self._symbols.stated[k]} = {code};", describe(self._plan.parameters[k])

    def _correlations(self) -> Iterator[Line]:
        for found in self._plan.covariance_sets:
            if not found.partial:
                continue
            own, name = found.parameters, self._symbols.fresh("block")
            rows, columns = zip(*found.pairs, strict=True)
            call = f"correlations(\n{vector(self.sampled[k] for k in own)}, {array(rows)}, {array(columns)})"
            yield f"tuple(vector[{len(own)}], real) {name} = {call};", ""
            yield f"jacobian += {name}.2;", ""
            yield from (self._stated(k, f"{name}.1[{position}]") for position, k in enumerate(own, 1))

    def _constraints(self) -> Iterator[Line]:
        symbols = self._symbols
        for gap in self._plan.region.reparameterizations:
            k = gap.parameter
            yield self._stated(k, symbols.formula(gap.stated, {k: self.sampled[k]}))
            if gap.width is not None:
                yield f"jacobian += log({symbols.formula(gap.width, {k: self.sampled[k]})});", ""
        for name, derived in zip(symbols.derived, self._plan.derived, strict=True):
            yield f"real {name} = {symbols.formula(derived.value)};", derived.row.term if derived.row else ""

    def _intercepts(self) -> Iterator[Line]:
        origins: dict[Origin, str] = {}
        for writer in self.blocks:
            block = writer.block
            if not (of_observed := writer.origins()):
                continue
            origins |= of_observed
            for shift, amount in shift_amounts(block, self._symbols, origins, writer.suffix):
                if (k := shift.intercept) is None:
                    origin, name = origins[Origin(block.key, shift.variable)], block.names[shift.variable]
                    yield f"real {origin} = {amount};", f"what its predictors add to {name}"
                else:
                    yield self._stated(k, f"{self.sampled[k]} - ({amount})")

    def _priors(self) -> Iterator[Line]:
        symbols, terms = self._symbols, self._plan.joint_prior.terms
        yield from ((f"real {name} = {code};", "") for name, code in symbols.prior_definitions())
        if terms:
            yield (
                "",
                "Uniform on a sphere: each factor's standardized predictors and residual SD. And its marker.",
            )
            total = " + ".join(map(symbols.formula, terms)).replace("+ -", "- ")
            yield f"real prior_of_factors = {total};", ""
            yield "target += prior_of_factors;", ""
        sharing: dict[tuple[str, bool, tuple[str, ...]], list[str]] = {}
        for parameter, name in zip(self._plan.parameters, self._symbols.stated, strict=True):
            arguments = tuple(self._symbols.prior_arguments(parameter))
            if parameter.prior.distribution not in JOINT:
                sharing.setdefault(
                    (parameter.prior.distribution, parameter.prior.stretched, arguments), []
                ).append(name)
        for (family, stretched, arguments), names in sharing.items():
            variable, count = (names[0], "") if len(names) == 1 else (vector(names), str(len(names)))
            yield f"target += {prior_term(family, stretched, variable, arguments, count)};", ""
