"""The specialized binding: one model's own program, written to be read."""

import math
from collections.abc import Iterator

from semsyntax.backends.stan.binding import FUNCTION_NAMES, Binding, prior_term
from semsyntax.backends.stan.layout import ARGUMENTS, Conditions
from semsyntax.backends.stan.level_statements import LevelWriter
from semsyntax.backends.stan.ordinal_statements import PartWriter
from semsyntax.backends.stan.statements import BlockWriter, Statements, array, vector
from semsyntax.backends.symbols import Line, Symbols, describe, number, shift_amounts
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan
from semsyntax.priors.families import JOINT
from semsyntax.priors.prior import UNBOUNDED
from semsyntax.resources import render


def program(plan: Plan) -> str:
    return _Writer(plan).source()


def bind(plan: Plan) -> Binding:
    writer = _Writer(plan)
    return Binding(
        writer.source(),
        {name: value for block in writer.blocks for name, value in block.data().items()},
        Coordinates(plan),
        lambda sampled: dict(zip(writer.sampled, sampled, strict=True)),
        {f"scores{block.suffix}": block.scores() for block in writer.blocks if block.samples_scores},
    )


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        # Every name made here has a prefix that Stan and the templates do not use.
        self._symbols = symbols = Symbols(plan, FUNCTION_NAMES)
        self.blocks: list[Statements] = []
        for block in plan.blocks:
            suffix = f"_g{block.group}" * (plan.blocks[-1].group > 1)
            given = plan, block, symbols, suffix
            if plan.levels:
                self.blocks.append(LevelWriter(plan, plan.levels[block.group - 1], block, symbols, suffix))
            elif plan.is_ordinal:
                self.blocks += (
                    PartWriter(*given, part) for part in range(len(block.parts) if block.sample else 1)
                )
            else:
                self.blocks.append(BlockWriter(*given))
        shifted = [
            shift.intercept for block in plan.blocks for shift in block.shifts if shift.intercept is not None
        ]
        self._in_place_of = {
            **dict.fromkeys(sorted(plan.partial), ("z", "as a partial correlation's z")),
            **{
                gap.parameter: ("z", "as about its standardized value's z")
                if gap.bounds == UNBOUNDED
                else ("gap", "from its bound")
                for gap in plan.region.gaps
            },
            **dict.fromkeys(shifted, ("level", "centred")),
        }
        self.sampled = list(symbols.stated)
        for k, (prefix, _) in self._in_place_of.items():
            name = symbols.stated[k]
            self.sampled[k] = symbols.fresh(prefix, name if prefix == "gap" else name.partition("_")[2])

    def source(self) -> str:
        likelihoods: dict[Conditions, tuple[str, list[str]]] = {}
        contexts, macro = [], "implied_moments" if self._plan.levels else "log_likelihood"
        for block in self.blocks:
            name = macro + f"_{len(likelihoods) + 1}" * bool(likelihoods)
            if isinstance(block, BlockWriter):
                declarations = [f"{ARGUMENTS[argument]} {argument}" for argument in block.layout.arguments]
                name, _ = likelihoods.setdefault(block.layout.conditions, (name, declarations))
            contexts.append(block.context(name))
        legends: dict[int, list[str]] = {}
        for writer in {id(writer.block): writer for writer in self.blocks}.values():
            level = f"Level {writer.block.structure.level}, " * bool(self._plan.levels)
            legends.setdefault(writer.block.group, []).extend(level + line for line in writer.legend())
        by_group = [f"In group {group}, {line}" for group, legend in legends.items() for line in legend]
        functions = [name for block in self.blocks for name in block.functions()]
        functions += ["correlations"] * bool(self._plan.partial)
        functions += ["lkj_kernel"] * any(found.has_joint_prior for found in self._plan.covariance_sets)
        return render(
            "stan/specialized.stan.j2",
            ordinal=self._plan.is_ordinal,
            two_level=bool(self._plan.levels),
            macro=macro,
            legend=legends[1] if all(legend == legends[1] for legend in legends.values()) else by_group,
            functions=dict.fromkeys(functions),
            likelihoods=likelihoods,
            blocks=contexts,
            parameters=list(self._parameters()),
            derived=[*self._correlations(), *self._constraints(), *self._intercepts()],
            priors=list(self._priors()),
            walls=[(self._symbols.formula(wall.formula), wall.text) for wall in self._plan.region.walls],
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
            if block.samples_scores:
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
        for gap in self._plan.region.gaps:
            k = gap.parameter
            yield self._stated(k, symbols.formula(gap.stated, {k: self.sampled[k]}))
            if gap.width is not None:
                yield f"jacobian += log({symbols.formula(gap.width, {k: self.sampled[k]})});", ""
        for name, derived in zip(symbols.derived, self._plan.derived, strict=True):
            yield f"real {name} = {symbols.formula(derived.value)};", derived.row.term if derived.row else ""

    def _intercepts(self) -> Iterator[Line]:
        origins: dict[int, str] = {}
        for writer in self.blocks:
            block, below, origins = writer.block, origins, writer.origins()
            carried = {variable: below[source] for variable, source in block.carried.items()}
            amounts = shift_amounts(block, self._symbols, origins, carried, writer.suffix)
            for shift, amount in amounts if origins else ():
                if (k := shift.intercept) is None:
                    name = block.names[shift.variable]
                    yield f"real {origins[shift.variable]} = {amount};", f"what its predictors add to {name}"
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
            if parameter.prior.family not in JOINT:
                sharing.setdefault((parameter.prior.family, parameter.prior.stretched, arguments), []).append(
                    name
                )
        for (family, stretched, arguments), names in sharing.items():
            variable, count = (names[0], "") if len(names) == 1 else (vector(names), str(len(names)))
            yield f"target += {prior_term(family, stretched, variable, arguments, count)};", ""
