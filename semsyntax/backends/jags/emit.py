"""A plan as an overparameterized JAGS program, with its data and starting values.

Latent variables and missing values are sampled, every node is univariate normal, and covariances are carried
by phantom variables. Working means and gamma mixtures add parameters that the data do not identify and that
speed up Gibbs sampling; they leave the plan's posterior as it is.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from semsyntax.backends.jags.block import Writing
from semsyntax.backends.jags.family import JagsFamily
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
from semsyntax.backends.symbols import Line, Symbols, describe
from semsyntax.frontend.priors.prior import UNBOUNDED
from semsyntax.plan.coordinates import Point
from semsyntax.plan.parts import Block, Parameter, Plan
from semsyntax.support.arrays import Array
from semsyntax.support.resources import render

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


class OverparameterizedProgram:
    """The residuals of each block's `noncentred` variables are sampled as an SD times a standard normal node."""

    is_marginal = False

    def __init__(
        self, family: JagsFamily, plan: Plan, noncentred: Callable[[Block], Sequence[int]] = lambda _: ()
    ) -> None:
        self._plan = plan
        self._symbols = jags_symbols(plan)
        self.monitors = self._symbols.stated
        self._precisions: dict[int, str] = {}  # by variance parameter
        writing = Writing(plan, self._symbols, self._precisions, noncentred)
        self._blocks = [
            loop for blocks in plan.blocks_by_group for loop in family.case_loops(writing, blocks)
        ]
        self._centred = {k: node for block in self._blocks for k, node in block.centred_intercepts.items()}
        self._log_priors = list(
            map(self._symbols.formula, plan.joint_prior.terms)
        )  # what no node's own gives
        self._nodes = [self._prior(k, parameter) for k, parameter in enumerate(plan.parameters)]
        self.flags = [self._symbols.fresh("holds") for _ in plan.region.rejection_constraints]
        self.source = self._render()

    def data(self) -> dict[str, Array | float]:
        """With NaN for NA."""
        blocks = () if self._plan.prior_only else self._blocks
        return {name: value for block in blocks for name, value in block.data().items()}

    def jobs(self, request: Request) -> list[dict[str, Any]]:
        """The data and the starting values of each chain."""
        data, starts = self.data(), request.coordinates.constrain(request.starts)[0]
        return [
            {"data": data, "inits": self.inits(start, request.coordinates.expand(start), request.rng)}
            for start in starts
        ]

    def inits(self, sampled: Array, point: Point, rng: np.random.Generator) -> dict[str, Array | float]:
        """Starting values for one chain."""
        inits: dict[str, Array | float] = {
            node.name: node.start(sampled[k] if k in self._centred else point.stated[k])
            for k, node in enumerate(self._nodes)
        }
        plan = self._plan
        drawn = [] if plan.prior_only else plan.family.draw_latent(plan, point.values, rng)
        for loop, (cases, residuals) in zip(self._blocks, drawn, strict=False):
            inits |= loop.inits(point, cases, residuals)
        return inits

    def _prior(self, k: int, parameter: Parameter) -> Node:
        symbols, row = self._symbols, parameter.cell.row
        name, arguments = symbols.stated[k], symbols.prior_arguments(parameter)
        if k in self._centred:
            return shifted_node(name, *self._centred[k], parameter.prior, arguments)
        # JAGS would normalize a truncated prior for each value of its scale, which Stan does not.
        if parameter.prior.distribution == "spherical" or (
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
            rejection_constraints=[
                (f"{flag} <- {symbols.formula(i.formula)} > 0", i.text)
                for flag, i in zip(self.flags, plan.region.rejection_constraints, strict=True)
            ],
            family_sections=_joined_sections(block["sections"] for block in blocks),
            **{part: gathered(part) for part in ("origins", "phantoms", "loops")},
        )


def _joined_sections(by_block: Iterable[Mapping[str, list[Line]]]) -> dict[str, list[Line]]:
    joined: dict[str, list[Line]] = {}
    for sections in by_block:
        for title, statements in sections.items():
            joined.setdefault(title, []).extend(statements)
    return joined
