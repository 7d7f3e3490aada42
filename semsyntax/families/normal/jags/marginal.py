"""A plan as a JAGS program on sufficient statistics, with the latent variables integrated out.

No conjugacy is left, so JAGS slice-samples one coordinate at a time. The coordinates are those in which the
normal approximation at the mode is standard, which makes successive sweeps nearly independent.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from semsyntax.backends.jags.emit import jags_reported, jags_symbols, reported_context
from semsyntax.backends.jags.factorizations import Phantoms, lkj_factor, phantoms
from semsyntax.backends.jags.priors import log_prior
from semsyntax.backends.jags.tuning import steps_from_mode
from semsyntax.backends.request import Request
from semsyntax.backends.symbols import Line, describe, group_suffix, grouped, product, shift_amounts, total
from semsyntax.errors import SemError
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Block, Origin, Plan
from semsyntax.support.arrays import Array
from semsyntax.support.resources import render

_MOST_VARIABLES = 60  # past which a sweep's matrices cost more than sampling every case
_LEAST_CASES = 500  # below which a model without latent variables is faster with conjugate updates
_FAR = 1e300  # stands for an infinite bound
# The stems of the names of each block's data, and of its nodes.
_BLOCK_DATA = ("N", "X", "Y", "S", "unit", "ybar", "floor")
_BLOCK_NODES = ("reach", "Sigma", "precision", "gap", "misfit")
# The names that the template uses itself.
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
    "log_prior",
)


def obstacle(plan: Plan) -> str:
    """Name what rules out the marginal form, or return nothing if it applies."""
    structures = [block.structure for block in plan.blocks]
    outcome_counts = [len(structure.observed) - len(structure.covariates) for structure in structures]
    reasons = {
        "missing values": any(structure.incomplete for structure in structures),
        "feedback loops": any(structure.loops for structure in structures),
        "a single outcome": any(count < 2 for count in outcome_counts),
        "a single parameter": len(plan.parameters) < 2,
        "prior_only": plan.prior_only,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def is_faster(plan: Plan) -> bool:
    """Say whether the marginal form applies, and should be faster than sampling every case."""
    return not obstacle(plan) and all(
        len(block.observed) <= _MOST_VARIABLES and (block.latent or block.data.size >= _LEAST_CASES)
        for block in plan.blocks
    )


class MarginalProgram:
    """The `JagsProgram` of the marginal form, from templates/families/normal/marginal.jags.j2."""

    is_marginal = True

    def __init__(self, plan: Plan, is_printed: bool) -> None:
        if reason := obstacle(plan):
            raise SemError(f"form='marginal' is not supported with {reason}.")
        self._inequalities = plan.region.inequalities
        self._rejection_constraints = plan.region.rejection_constraints
        self.plan = plan.with_plain_coordinates()
        self._symbols = jags_symbols(plan, _RESERVED)
        self.monitors = self._symbols.stated
        self._flags = [self._symbols.fresh("holds") for _ in self._rejection_constraints]
        self._suffixes = [group_suffix(plan, block) for block in plan.blocks]
        self._data_names = [
            {stem: self._symbols.fresh(stem, suffix) for stem in _BLOCK_DATA} for suffix in self._suffixes
        ]
        self._reported = jags_reported(plan, self._symbols) if is_printed else None
        self.outputs = self._flags + (self._reported.names if self._reported else [])
        self.source = self._render()

    def jobs(self, request: Request) -> list[dict[str, Any]]:
        """Return the data and the starting values of each chain."""
        coordinates = Coordinates(self.plan)

        def to_plain(free: Array) -> Array:
            """Convert the request's free coordinates to this program's sampled ones."""
            return coordinates.centred(request.stated_at(free))

        # The normal approximation in the program's coordinates, with a triangular root of its covariance.
        centre = to_plain(request.mode)
        points, step = steps_from_mode(request)
        root = np.linalg.qr((to_plain(points) - centre) / step, mode="r").T
        data = {
            "K": len(centre),
            "centre": centre,
            "root": root,
            "lower": np.maximum(coordinates.lower, -_FAR),
            "upper": np.minimum(coordinates.upper, _FAR),
        }
        if self._reported:
            data |= self._reported.data(request)
        for block, names in zip(self.plan.blocks, self._data_names, strict=True):
            data |= {names[stem]: statistic for stem, statistic in _statistics(block).items()}
        return [
            {"data": data, "inits": {"z": np.linalg.solve(root, to_plain(start) - centre)}}
            for start in request.starts
        ]

    def _render(self) -> str:
        """Write the program. The order of the steps decides which of two clashing names gets a number."""
        plan, symbols = self.plan, self._symbols
        parameters, origins = self._parameters_and_origins()
        phantoms_by_block = [
            [phantoms(block, covariances, symbols, suffix) for covariances in block.covariance_sets]
            for block, suffix in zip(plan.blocks, self._suffixes, strict=True)
        ]
        priors = [
            log_prior(name, parameter.prior, symbols.prior_arguments(parameter))
            for name, parameter in zip(symbols.stated, plan.parameters, strict=True)
        ]
        priors += map(symbols.formula, plan.joint_prior.terms)
        prior_steps = [(f"{name} <- {code}", "") for name, code in symbols.prior_definitions()]
        positive = [symbols.formula(inequality.formula) for inequality in self._inequalities]
        for block, block_phantoms in zip(plan.blocks, phantoms_by_block, strict=True):
            for covariances, factored in zip(block.covariance_sets, block_phantoms, strict=True):
                if covariances.can_be_indefinite:
                    positive += list(factored.variances.values())[1:]
                if covariances.lkj != 1:
                    priors.append(f"log({lkj_factor(block, covariances, factored.variances, symbols)})")
        derived = [
            (f"{name} <- {symbols.formula(value.value)}", "")
            for name, value in zip(symbols.derived, plan.derived, strict=True)
        ]
        rejection_constraints = [
            (f"{flag} <- {symbols.formula(constraint.formula)} > 0", constraint.text)
            for flag, constraint in zip(self._flags, self._rejection_constraints, strict=True)
        ]
        by_block = zip(plan.blocks, phantoms_by_block, self._data_names, self._suffixes, strict=True)
        return render(
            "families/normal/marginal.jags.j2",
            **reported_context(self._reported),
            open_priors=symbols.open_priors,
            parameters=parameters,
            derived=origins + prior_steps + derived,
            priors=[prior for prior in priors if prior != "0"] or ["0"],
            positive=positive,
            rejection_constraints=rejection_constraints,
            blocks=[self._block_context(*arguments) for arguments in by_block],
        )

    def _parameters_and_origins(self) -> tuple[list[Line], list[Line]]:
        """Return the statements that define the stated quantities, and the origins that their shifts need."""
        plan, symbols = self.plan, self._symbols
        expressions = [f"sampled[{k + 1}]" for k in range(len(plan.parameters))]
        origins: list[Line] = []
        for block, names, suffix in zip(plan.blocks, self._data_names, self._suffixes, strict=True):
            means = {key: f"{names['ybar']}[{i}]" for i, key in enumerate(block.observed_origins, 1)}
            for shift, amount in shift_amounts(block, symbols, means, suffix):
                if shift.intercept is None:
                    origins.append((f"{means[Origin(block.key, shift.variable)]} <- {amount}", ""))
                else:
                    expressions[shift.intercept] += f" - {grouped(amount)}"
        parameters = [
            (f"{symbols.stated[k]} <- {expressions[k]}", describe(parameter))
            for k, parameter in enumerate(plan.parameters)
        ]
        return parameters, origins

    def _block_context(
        self, block: Block, block_phantoms: list[Phantoms], data_names: dict[str, str], suffix: str
    ) -> dict[str, Any]:
        """Return what the template needs of one block."""
        covariate_count = len(block.structure.covariates)
        row_names = {
            variable: self._symbols.fresh("of", block.names[variable], suffix)
            for variable in range(covariate_count, len(block.names))
        }
        node_names = {stem: self._symbols.fresh(stem, suffix) for stem in _BLOCK_NODES}
        shocks = [variable for variable in row_names if not block.variances[variable].row.is_zero]
        statements = [(text, "") for factored in block_phantoms for text in factored.statements]
        statements += self._reduced_form(block, block_phantoms, row_names, shocks)
        design_width = max(1 + covariate_count, 2)  # as `_statistics` pads it
        return {
            **data_names,
            **node_names,
            "statements": statements,
            "outcomes": [row_names[variable] for variable in block.observed[covariate_count:]],
            "observed": block.structure.observed,
            "has_means": bool(block.shifts),
            "given": design_width,
            "width": design_width + len(shocks),
        }

    def _reduced_form(
        self, block: Block, block_phantoms: list[Phantoms], row_names: dict[int, str], shocks: list[int]
    ) -> Iterator[Line]:
        """Yield each variable's row of coefficients on the intercept, the covariates and the shocks.

        The shocks are independent and standard normal, one for each variable that has a residual.
        """
        symbols = self._symbols
        covariate_count = len(block.structure.covariates)
        sds = {variable: symbols.sd(block.variances[variable]) for variable in shocks}
        phantom_weights: dict[int, dict[int, str]] = {}
        for factored in block_phantoms:
            sds |= {variable: f"sqrt(abs({name}))" for variable, name in factored.variances.items()}
            phantom_weights |= factored.weights
        for variable, name in row_names.items():
            slopes = {path.source: symbols.value(path) for path in block.into[variable]}
            weights = phantom_weights.get(variable, {}) | {variable: "1"}
            direct = [symbols.value(block.intercepts[variable])]
            direct += [slopes.get(covariate, "0") for covariate in range(covariate_count)] or ["0"]
            direct += [product(weights[shock], sds[shock]) if shock in weights else "0" for shock in shocks]
            indirect = [
                product(slope, row_names[source])
                for source, slope in slopes.items()
                if source >= covariate_count
            ]
            direct_row = f"c({', '.join(direct)})"
            yield f"{name} <- {total([direct_row, *indirect])}", ""


def _statistics(block: Block) -> dict[str, Any]:
    """Return a block's sufficient statistics, by the stems in `_BLOCK_DATA`.

    [X 0; Y R] is a triangular root of the moments of (1, covariates, outcomes), with the outcomes over their
    SDs, `unit`. S is R Rᵀ.
    """
    sample = block.data
    width = 1 + len(block.structure.covariates)
    padding = max(2 - width, 0)  # JAGS would take one column for a vector
    root = sample.moment_root()
    unit = sample.sd[width - 1 :]
    outcomes = root[width:] / unit[:, None]
    residual = outcomes[:, width:] @ outcomes[:, width:].T
    statistics = {
        "N": sample.size,
        "X": np.pad(root[:width, :width], (0, padding)),
        "Y": np.pad(outcomes[:, :width], ((0, 0), (0, padding))),
        "S": residual,
        "unit": unit,
        "floor": np.linalg.slogdet(residual).logabsdet + len(unit),
    }
    if block.shifts:
        statistics["ybar"] = sample.mean
    return statistics
