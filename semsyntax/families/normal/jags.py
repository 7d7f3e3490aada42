"""A plan as a JAGS program on sufficient statistics, with the latent variables integrated out.

No conjugacy is left, so JAGS slice-samples one coordinate at a time. The coordinates are those in which the
normal approximation at the mode is standard, which makes successive sweeps nearly independent.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from semsyntax.backends.jags.emit import jags_symbols
from semsyntax.backends.jags.factorizations import Phantoms, lkj_factor, phantoms
from semsyntax.backends.jags.family import JagsFamily, JagsProgram
from semsyntax.backends.jags.priors import log_prior
from semsyntax.backends.request import Request
from semsyntax.backends.symbols import Line, describe, group_suffix, grouped, product, shift_amounts, total
from semsyntax.errors import SemError
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Block, Origin, Plan
from semsyntax.support.arrays import Array
from semsyntax.support.resources import render

_MOST_VARIABLES = 60  # past which a sweep's matrices cost more than sampling every case
_LEAST_CASES = 500  # below which a model without latent variables is faster with conjugate updates
_STEP, _FAR = 1e-4, 1e300
_RESERVED = (
    "K",
    "k",
    "z",
    "centre",
    "root",
    "lower",
    "upper",
    "move",
    "inside",
    "sampled",
    "zero",
    "outside",
)


def obstacle(plan: Plan) -> str:
    """Empty if the form applies."""
    structures = [block.structure for block in plan.blocks]
    reasons = {
        "missing values": any(own.incomplete for own in structures),
        "feedback loops": any(own.loops for own in structures),
        "a single outcome": any(len(own.observed) - len(own.covariates) < 2 for own in structures),
        "a single parameter": len(plan.parameters) < 2,
        "prior_only": plan.prior_only,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def is_faster(plan: Plan) -> bool:
    return not obstacle(plan) and all(
        len(block.observed) <= _MOST_VARIABLES and (block.latent or block.data.size >= _LEAST_CASES)
        for block in plan.blocks
    )


class MarginalProgram:
    is_marginal = True

    def __init__(self, plan: Plan) -> None:
        if reason := obstacle(plan):
            raise SemError(f"form='marginal' is not supported with {reason}.")
        self._inequalities, self._walls = plan.region.inequalities, plan.region.rejection_constraints
        self._plan = plan.with_plain_coordinates()
        self._symbols = jags_symbols(plan, (*_RESERVED, "log_prior"))
        self.monitors = self._symbols.stated
        self.flags = [self._symbols.fresh("holds") for _ in self._walls]
        self._suffixes = [group_suffix(plan, block) for block in plan.blocks]
        self._names = [
            {
                part: self._symbols.fresh(part, suffix)
                for part in ("N", "X", "Y", "S", "unit", "ybar", "floor")
            }
            for suffix in self._suffixes
        ]
        self.source = self._render()

    def jobs(self, request: Request) -> list[dict[str, Any]]:
        """The data and the starting values of each chain."""
        coordinates = Coordinates(self._plan)

        def plain(free: Array) -> Array:
            return coordinates.centred(
                request.coordinates.expand(request.coordinates.constrain(free)[0]).stated
            )

        centre, steps = plain(request.mode), _STEP * np.linalg.cholesky(request.covariance).T
        root = np.linalg.qr((plain(request.mode + steps) - centre) / _STEP, mode="r").T
        data = {"K": len(centre), "centre": centre, "root": root}
        data |= {"lower": np.maximum(coordinates.lower, -_FAR), "upper": np.minimum(coordinates.upper, _FAR)}
        for block, names in zip(self._plan.blocks, self._names, strict=True):
            data |= {names[part]: own for part, own in _statistics(block).items()}
        return [
            {"data": data, "inits": {"z": np.linalg.solve(root, plain(start) - centre)}}
            for start in request.starts
        ]

    def _render(self) -> str:
        plan, symbols = self._plan, self._symbols
        values = {k: f"sampled[{k + 1}]" for k in range(len(plan.parameters))}
        origins: list[Line] = []
        for block, names, suffix in zip(plan.blocks, self._names, self._suffixes, strict=True):
            means = {key: f"{names['ybar']}[{i}]" for i, key in enumerate(block.observed_origins, 1)}
            for shift, amount in shift_amounts(block, symbols, means, suffix):
                if shift.intercept is None:
                    origins.append((f"{means[Origin(block.key, shift.variable)]} <- {amount}", ""))
                else:
                    values[shift.intercept] += f" - {grouped(amount)}"
        sets = [
            [phantoms(block, found, symbols, suffix) for found in block.covariance_sets]
            for block, suffix in zip(plan.blocks, self._suffixes, strict=True)
        ]
        priors = [
            log_prior(name, p.prior, symbols.prior_arguments(p))
            for name, p in zip(symbols.stated, plan.parameters, strict=True)
        ]
        priors += map(symbols.formula, plan.joint_prior.terms)
        steps = [(f"{name} <- {code}", "") for name, code in symbols.prior_definitions()]
        positive = [symbols.formula(inequality.formula) for inequality in self._inequalities]
        for block, own in zip(plan.blocks, sets, strict=True):
            for found, factored in zip(block.covariance_sets, own, strict=True):
                positive += list(factored.variances.values())[1:] * found.can_be_indefinite
                priors += [f"log({lkj_factor(block, found, factored.variances, symbols)})"] * (found.lkj != 1)
        return render(
            "families/normal/marginal.jags.j2",
            open_priors=symbols.open_priors,
            parameters=[
                (f"{symbols.stated[k]} <- {values[k]}", describe(p)) for k, p in enumerate(plan.parameters)
            ],
            derived=origins
            + steps
            + [
                (f"{name} <- {symbols.formula(d.value)}", "")
                for name, d in zip(symbols.derived, plan.derived, strict=True)
            ],
            priors=[prior for prior in priors if prior != "0"] or ["0"],
            positive=positive,
            rejection_constraints=[
                (f"{flag} <- {symbols.formula(wall.formula)} > 0", wall.text)
                for flag, wall in zip(self.flags, self._walls, strict=True)
            ],
            blocks=[
                self._block(*found)
                for found in zip(plan.blocks, sets, self._names, self._suffixes, strict=True)
            ],
        )

    def _block(
        self, block: Block, sets: list[Phantoms], names: dict[str, str], suffix: str
    ) -> dict[str, Any]:
        fixed = len(block.structure.covariates)
        rows = {v: self._symbols.fresh("of", block.names[v], suffix) for v in range(fixed, len(block.names))}
        shocks = [v for v in rows if not block.variances[v].row.is_zero]
        return names | {
            **{
                part: self._symbols.fresh(part, suffix)
                for part in ("reach", "Sigma", "precision", "gap", "misfit")
            },
            "statements": [(text, "") for found in sets for text in found.statements]
            + list(self._rows(block, sets, rows, shocks)),
            "outcomes": [rows[v] for v in block.observed[fixed:]],
            "observed": block.structure.observed,
            "has_means": bool(block.shifts),
            "given": max(1 + fixed, 2),
            "width": max(1 + fixed, 2) + len(shocks),
        }

    def _rows(
        self, block: Block, sets: list[Phantoms], rows: dict[int, str], shocks: list[int]
    ) -> Iterator[Line]:
        symbols, fixed = self._symbols, len(block.structure.covariates)
        sds = {v: symbols.sd(block.variances[v]) for v in shocks}
        sds |= {v: f"sqrt(abs({name}))" for found in sets for v, name in found.variances.items()}
        weights = {v: own for found in sets for v, own in found.weights.items()}
        for variable, name in rows.items():
            slopes = {path.source: symbols.value(path) for path in block.into[variable]}
            loads = weights.get(variable, {}) | {variable: "1"}
            own = [
                symbols.value(block.intercepts[variable]),
                *(slopes.get(v, "0") if fixed else "0" for v in range(max(fixed, 1))),
            ]
            own += (product(loads[v], sds[v]) if v in loads else "0" for v in shocks)
            effects = (product(slope, rows[source]) for source, slope in slopes.items() if source >= fixed)
            yield f"{name} <- {total([f'c({", ".join(own)})', *effects])}", ""


def _statistics(block: Block) -> dict[str, Any]:
    """A triangular root of the moments of (1, covariates, outcomes), with the outcomes over their SDs."""
    sample, given = block.data, 1 + len(block.structure.covariates)
    root = sample.moment_root()
    unit, spare = sample.sd[given - 1 :], max(2 - given, 0)  # JAGS would take one column for a vector
    outcomes = root[given:] / unit[:, None]
    residual = outcomes[:, given:] @ outcomes[:, given:].T
    return {
        "N": sample.size,
        "X": np.pad(root[:given, :given], (0, spare)),
        "Y": np.pad(outcomes[:, :given], ((0, 0), (0, spare))),
        "S": residual,
        "unit": unit,
        "floor": np.linalg.slogdet(residual).logabsdet + len(unit),
    } | ({"ybar": sample.mean} if block.shifts else {})


class NormalJags(JagsFamily):
    """Has the marginal form beside the overparameterized one."""

    def marginal_program(self, plan: Plan) -> JagsProgram:
        return MarginalProgram(plan)

    def prefers_marginal(self, plan: Plan) -> bool:
        return is_faster(plan)
