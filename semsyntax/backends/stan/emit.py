"""The specialized binding: one model's own program, written to be read."""

import math
from collections.abc import Iterator
from typing import Any

from semsyntax.backends.stan.binding import FUNCTION_NAMES, Binding, prior_term, sample_data
from semsyntax.backends.stan.layout import ARGUMENTS, Conditions
from semsyntax.backends.stan.statements import BlockWriter, array, vector
from semsyntax.backends.symbols import Line, Symbols, describe, number, product, total
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan
from semsyntax.resources import render


def program(plan: Plan) -> str:
    return _Writer(plan).source()


def bind(plan: Plan) -> Binding:
    writer = _Writer(plan)
    data: dict[str, Any] = {}
    for block in writer.blocks:
        own = sample_data(block.block)
        if plan.prior_only:  # with means of zero, nothing is centred
            own |= {"N": 0, "sample_mean": 0 * own["sample_mean"]}
        data |= {name + block.suffix: value for name, value in own.items()}
    return Binding(
        writer.source(),
        data,
        Coordinates(plan),
        lambda sampled: dict(zip(writer.sampled, sampled, strict=True)),
    )


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        # Every name made here has a prefix that Stan and the templates do not use.
        self._symbols = symbols = Symbols(plan, FUNCTION_NAMES)
        self.blocks = [
            BlockWriter(plan, block, symbols, f"_g{group}" if len(plan.blocks) > 1 else "")
            for group, block in enumerate(plan.blocks, 1)
        ]
        shifted = [
            shift.intercept for block in plan.blocks for shift in block.shifts if shift.intercept is not None
        ]
        self._in_place_of = {
            **dict.fromkeys(sorted(plan.partial), ("z", "as a partial correlation's z")),
            **{gap.parameter: ("gap", "from its bound") for gap in plan.region.gaps},
            **dict.fromkeys(shifted, ("level", "centred")),
        }
        self.sampled = list(symbols.stated)
        for k, (prefix, _) in self._in_place_of.items():
            name = symbols.stated[k]
            self.sampled[k] = symbols.fresh(prefix, name if prefix == "gap" else name.partition("_")[2])

    def source(self) -> str:
        likelihoods: dict[Conditions, tuple[str, list[str]]] = {}
        for block in self.blocks:
            name = "log_likelihood" + f"_{len(likelihoods) + 1}" * bool(likelihoods)
            declarations = [f"{ARGUMENTS[argument]} {argument}" for argument in block.layout.arguments]
            likelihoods.setdefault(block.layout.conditions, (name, declarations))
        legends = [block.legend() for block in self.blocks]
        return render(
            "stan/specialized.stan.j2",
            legend=legends[0]
            if all(legend == legends[0] for legend in legends)
            else [f"In group {group}, {line}" for group, legend in enumerate(legends, 1) for line in legend],
            functions=self._functions(list(likelihoods)),
            likelihoods=likelihoods,
            blocks=[block.context(likelihoods[block.layout.conditions][0]) for block in self.blocks],
            parameters=list(self._parameters()),
            derived=[*self._correlations(), *self._constraints(), *self._intercepts()],
            priors=list(self._priors()),
            walls=[(self._symbols.formula(wall.formula), wall.text) for wall in self._plan.region.walls],
            open_priors=self._symbols.open_priors,
        )

    def _functions(self, every: list[Conditions]) -> list[str]:
        needed = {
            "pseudo_cases": True,
            "lower_cholesky": any(known.has_outcomes or known.has_psi_blocks for known in every),
            "correlations": bool(self._plan.partial),
            "lkj_kernel": any(found.has_joint_prior for found in self._plan.covariance_sets),
            "normal_cases": any(known.covariance_form for known in every),
            "integrate_factors": any(known.has_outcomes and not known.covariance_form for known in every),
            "woodbury_precision": any(known.has_missing and known.woodbury_form for known in every),
            "integrate_missing": any(known.has_missing for known in every),
        }
        return [name for name, wanted in needed.items() if wanted]

    def _parameters(self) -> Iterator[Line]:
        coordinates = Coordinates(self._plan)
        for k, parameter in enumerate(self._plan.parameters):
            limits = {"lower": coordinates.lower[k], "upper": coordinates.upper[k]}
            bounds = ", ".join(f"{side}={number(at)}" for side, at in limits.items() if math.isfinite(at))
            comment = ", ".join([describe(parameter), *self._in_place_of.get(k, ())[1:]])
            yield f"real{bounds and f'<{bounds}>'} {self.sampled[k]};", comment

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
                yield f"jacobian += log({symbols.formula(gap.width)});", ""
        for name, derived in zip(symbols.derived, self._plan.derived, strict=True):
            yield f"real {name} = {symbols.formula(derived.value)};", derived.row.term if derived.row else ""

    def _intercepts(self) -> Iterator[Line]:
        for writer in self.blocks:
            block = writer.block
            origins = {v: f"sample_mean{writer.suffix}[{i}]" for i, v in enumerate(block.observed, 1)}
            for shift in block.shifts:
                amount = total(
                    product(self._symbols.value(path), origins[path.source]) for path in shift.paths
                )
                if (k := shift.intercept) is None:
                    name = block.names[shift.variable]
                    origins[shift.variable] = self._symbols.fresh("origin", name, writer.suffix)
                    yield f"real {origins[shift.variable]} = {amount};", f"what its predictors add to {name}"
                else:
                    yield self._stated(k, f"{self.sampled[k]} - ({amount})")

    def _priors(self) -> Iterator[Line]:
        sharing: dict[tuple[str, bool, tuple[str, ...]], list[str]] = {}
        for parameter, name in zip(self._plan.parameters, self._symbols.stated, strict=True):
            arguments = tuple(self._symbols.prior_arguments(parameter))
            if parameter.prior.family != "lkj":
                sharing.setdefault((parameter.prior.family, parameter.prior.stretched, arguments), []).append(
                    name
                )
        for (family, stretched, arguments), names in sharing.items():
            variable, count = (names[0], "") if len(names) == 1 else (vector(names), str(len(names)))
            yield f"target += {prior_term(family, stretched, variable, arguments, count)};", ""
