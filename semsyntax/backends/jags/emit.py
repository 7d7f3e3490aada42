"""A plan as an overparameterized JAGS program, with its data and starting values.

Latent variables and missing values are sampled, every node is univariate normal, and covariances are carried
by phantom variables. Working means and gamma mixtures add parameters that the data do not identify and that
speed up Gibbs sampling; they leave the plan's posterior as it is.
"""

from collections.abc import Callable, Sequence
from typing import Any

from semsyntax.arrays import Array
from semsyntax.backends.jags.block import BlockWriter
from semsyntax.backends.jags.priors import (
    Node,
    flat_node,
    half_t_node,
    is_half_t,
    log_prior,
    prior_node,
    shifted_node,
)
from semsyntax.backends.request import Request
from semsyntax.backends.symbols import Symbols, describe
from semsyntax.plan.coordinates import Point
from semsyntax.plan.parts import Block, Parameter, Plan
from semsyntax.priors.prior import UNBOUNDED
from semsyntax.resources import render

_RESERVED = (
    "N",
    "i",
    "T",
    "I",
    "in",
    "for",
    "var",
    "data",
    "model",
    "prior_scale",
    "prior_location",
    "prior_moment",
)
_FUNCTION_NAMES = {"plogis": "ilogit", "qlogis": "logit", "pnorm": "phi", "qnorm": "probit"}


def jags_symbols(plan: Plan, reserved: Sequence[str] = ()) -> Symbols:
    return Symbols(plan, _FUNCTION_NAMES, (*_RESERVED, *reserved), guard=True)


def program(plan: Plan) -> str:
    return Program(plan).source


class Program:
    """The residuals of each block's `faint` variables are sampled as an SD times a standard normal node."""

    def __init__(self, plan: Plan, faint: Callable[[Block], Sequence[int]] = lambda _: ()) -> None:
        self._plan = plan
        self._symbols = jags_symbols(plan)
        self._precisions: dict[int, str] = {}  # by variance parameter
        self._blocks: list[BlockWriter] = []
        for block in plan.blocks:
            below = self._blocks[-1] if block.structure.level > 1 else None
            self._blocks.append(
                BlockWriter(plan, block, self._symbols, self._precisions, faint(block), below)
            )
        self._levels = {k: found for block in self._blocks for k, found in block.levels.items()}
        self._log_priors = list(
            map(self._symbols.formula, plan.joint_prior.terms)
        )  # what no node's own gives
        self._nodes = [self._prior(k, parameter) for k, parameter in enumerate(plan.parameters)]
        self.flags = [self._symbols.fresh("holds") for _ in plan.region.walls]
        self.source = self._render()

    @property
    def monitors(self) -> list[str]:
        """The nodes that hold the plan's stated coordinates."""
        return self._symbols.stated

    def data(self) -> dict[str, Array | float]:
        """With NaN for NA."""
        blocks = () if self._plan.prior_only else self._blocks
        return {name: value for block in blocks for name, value in block.data().items()}

    def jobs(self, request: Request) -> list[dict[str, Any]]:
        """The data and the starting values of each chain."""
        data, starts = self.data(), request.coordinates.constrain(request.starts)[0]
        return [
            {"data": data, "inits": self.inits(start, request.coordinates.expand(start), request.draw_cases)}
            for start in starts
        ]

    def inits(
        self, sampled: Array, point: Point, draw_cases: Callable[[Array], list[tuple[Array, Array]]]
    ) -> dict[str, Array | float]:
        """Starting values for one chain."""
        inits: dict[str, Array | float] = {
            node.name: node.start(sampled[k] if k in self._levels else point.stated[k])
            for k, node in enumerate(self._nodes)
        }
        drawn = [] if self._plan.prior_only else draw_cases(point.values)
        for b, (writer, (cases, residuals)) in enumerate(zip(self._blocks, drawn, strict=False)):
            for variable, source in writer.block.carried.items():
                cases[:, variable] += point.origins[b - 1][source]
            inits |= writer.inits(point.values, point.origins[b], cases, residuals)
        return inits

    def _prior(self, k: int, parameter: Parameter) -> Node:
        symbols, row = self._symbols, parameter.cell.row
        name, arguments = symbols.stated[k], symbols.prior_arguments(parameter)
        if k in self._levels:
            return shifted_node(name, *self._levels[k], parameter.prior, arguments)
        # JAGS would normalize a truncated prior for each value of its scale, which Stan does not.
        if parameter.prior.family == "spherical" or (
            parameter.multiplier != 1 and parameter.prior.bounds != UNBOUNDED
        ):
            self._log_priors.append(log_prior(name, parameter.prior, arguments))
            return flat_node(name, parameter.prior)
        conjugate = all(self._blocks[c.row.block - 1].is_plain(c) for c in parameter.cells)
        if is_half_t(parameter.prior) and conjugate and k not in self._plan.constrained:
            self._precisions[k] = symbols.for_row("prec", row)
            return half_t_node(name, self._precisions[k], symbols.for_row("rate", row), arguments)
        return prior_node(name, parameter.prior, arguments, symbols)

    def _render(self) -> str:
        symbols, plan = self._symbols, self._plan
        blocks = [block.context() for block in self._blocks]

        def gathered(part: str) -> list[object]:
            return [item for block in blocks for item in block[part]]

        priors = [
            (statement, "" if position else describe(parameter))
            for node, parameter in zip(self._nodes, plan.parameters, strict=True)
            for position, statement in enumerate(node.statements)
        ]
        priors += [(f"{name} <- {code}", "") for name, code in symbols.prior_definitions()]
        zeros = {symbols.fresh("zero_prior"): term for term in self._log_priors if term != "0"}
        priors += [
            (f"{zero} ~ dpois(1e4 - ({term}))", "adds this log density") for zero, term in zeros.items()
        ]
        violated = {symbols.fresh("zero_violated"): i for i in plan.region.inequalities}
        return render(
            "jags/model.jags.j2",
            blocks=blocks,
            open_priors=symbols.open_priors,
            computed_data=gathered("computed_data") + [f"{zero} <- 0" for zero in (*zeros, *violated)],
            priors=priors + gathered("joint_priors"),
            derived=[
                (f"{name} <- {symbols.formula(derived.value)}", derived.row.term if derived.row else "")
                for name, derived in zip(symbols.derived, plan.derived, strict=True)
            ],
            inequalities=[
                (f"{zero} ~ dbern({symbols.formula(i.formula)} <= 0)", i.text) for zero, i in violated.items()
            ],
            walls=[
                (f"{flag} <- {symbols.formula(i.formula)} > 0", i.text)
                for flag, i in zip(self.flags, plan.region.walls, strict=True)
            ],
            **{part: gathered(part) for part in ("cuts", "origins", "phantoms", "loops")},
        )
