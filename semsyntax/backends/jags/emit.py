"""A plan as an overparameterized JAGS program, with its data and starting values.

Latent variables and missing values are sampled, every node is univariate normal, and covariances are carried
by phantom variables. Working means and gamma mixtures add parameters that the data do not identify and that
speed up Gibbs sampling; they leave the plan's posterior as it is.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from semsyntax.backends.jags.block import ProgramContext
from semsyntax.backends.jags.family import JagsFamily
from semsyntax.backends.jags.glossary import Glossary
from semsyntax.backends.jags.priors import (
    Node,
    flat_node,
    half_t_node,
    is_half_t,
    log_prior,
    prior_node,
    shifted_node,
)
from semsyntax.backends.jags.tuning import Tuning
from semsyntax.backends.reported import Reported
from semsyntax.backends.request import Request
from semsyntax.backends.symbols import Line, Symbols, describe
from semsyntax.frontend.priors.prior import UNBOUNDED
from semsyntax.plan.coordinates import Coordinates, Point
from semsyntax.plan.parts import Parameter, Plan
from semsyntax.plan.scaling.rescaling import convert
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
    """Return the identifiers of a JAGS program, which avoid the language's words and those `reserved`."""
    return Symbols(plan, _FUNCTION_NAMES, (*_RESERVED, *reserved), guard=True)


def jags_reported(plan: Plan, symbols: Symbols) -> Reported:
    """Return what a printed JAGS program reports beside its parameters."""
    return Reported(plan, symbols, "ifelse({} < 0, -1, 1)", {})


def reported_context(reported: Reported | None) -> dict[str, Any]:
    """Return what the templates need of the reported quantities, which only a printed program has."""
    sections = reported.sections if reported else {}
    return {
        "version": version("semsyntax"),
        "directions": list(reported.directions) if reported else [],
        "reported": {
            title: [(f"{name} <- {code}" if name else "", comment) for name, code, comment in quantities]
            for title, quantities in sections.items()
        },
    }


class OverparameterizedProgram:
    """A `JagsProgram` with a node for every latent variable of every case.

    Without a `tuning` it is the program that is printed, which also computes what is reported.
    """

    is_marginal = False

    def __init__(self, family: JagsFamily, plan: Plan, tuning: Tuning | None = None) -> None:
        self.plan = plan
        self._symbols = jags_symbols(plan)
        self.monitors = self._symbols.stated
        self._precisions: dict[int, str] = {}  # by variance parameter, the name of its precision node
        writing = ProgramContext(plan, self._symbols, self._precisions, tuning or Tuning())
        self._case_loops = [
            loop for blocks in plan.blocks_by_group for loop in family.case_loops(writing, blocks)
        ]
        self._centred_intercepts: dict[int, tuple[str, str]] = {}
        for loop in self._case_loops:
            self._centred_intercepts |= loop.centred_intercepts
        # The terms of the log prior that no node's own distribution gives. `_prior_node` adds more.
        self._log_priors = [self._symbols.formula(term) for term in plan.joint_prior.terms]
        self._nodes = [self._prior_node(k, parameter) for k, parameter in enumerate(plan.parameters)]
        self._flags = [self._symbols.fresh("holds") for _ in plan.region.rejection_constraints]
        self._reported = None if tuning else jags_reported(plan, self._symbols)
        self.outputs = self._flags + (self._reported.names if self._reported else [])
        self.source = self._render()

    def data(self) -> dict[str, Array | float]:
        """Return the program's data by name, with NaN for NA."""
        loops = () if self.plan.prior_only else self._case_loops
        used = set(re.findall(r"\w+", re.sub("#.*", "", self.source)))  # PyJAGS refuses data that go unused
        return {name: value for loop in loops for name, value in loop.data().items() if name in used}

    def jobs(self, request: Request) -> list[dict[str, Any]]:
        """Return the data and the starting values of each chain."""
        data = self.data() | (self._reported.data(request) if self._reported else {})
        coordinates = Coordinates(self.plan.with_plain_coordinates())
        starts = coordinates.centred(convert(request.stated_at(request.starts), request.plan, self.plan))
        return [
            {"data": data, "inits": self.inits(start, coordinates.expand(start), request.rng)}
            for start in starts
        ]

    def inits(self, sampled: Array, point: Point, rng: np.random.Generator) -> dict[str, Array | float]:
        """Return one chain's starting values by node, with the latent variables drawn given the data.

        `sampled`, of shape (parameters,), and `point` are the same starting point on different scales.
        """
        inits: dict[str, Array | float] = {
            node.name: node.start(sampled[k] if k in self._centred_intercepts else point.stated[k])
            for k, node in enumerate(self._nodes)
        }
        plan = self.plan
        drawn = [] if plan.prior_only else plan.family.draw_latent(plan, point.values, rng)
        for loop, (cases, residuals) in zip(self._case_loops, drawn, strict=False):
            inits |= loop.inits(point, cases, residuals)
        return inits

    def _prior_node(self, k: int, parameter: Parameter) -> Node:
        """Return the node of parameter k, and record any precision node or term of the log prior it needs."""
        symbols = self._symbols
        prior = parameter.prior
        name = symbols.stated[k]
        arguments = symbols.prior_arguments(parameter)
        if k in self._centred_intercepts:
            return shifted_node(name, *self._centred_intercepts[k], prior, arguments)
        # JAGS would normalize a truncated prior for each value of its scale, which Stan does not.
        if prior.distribution == "spherical" or (parameter.multiplier != 1 and prior.bounds != UNBOUNDED):
            self._log_priors.append(log_prior(name, prior, arguments))
            return flat_node(name, prior)
        is_conjugate = all(
            self._case_loops[cell.row.block - 1].keeps_conjugacy(cell) for cell in parameter.cells
        )
        if is_half_t(prior) and is_conjugate and k not in self.plan.constrained:
            row = parameter.cell.row
            self._precisions[k] = symbols.working("prec", row.lhs, row.suffix)
            rate = symbols.working("rate", row.lhs, row.suffix)
            return half_t_node(name, self._precisions[k], rate, arguments)
        return prior_node(name, prior, arguments, symbols)

    def _parameter_statements(self) -> list[Line]:
        """Return the statements of the parameters' nodes, and then those of the steps of the priors."""
        lines = []
        for node, parameter in zip(self._nodes, self.plan.parameters, strict=True):
            *others, last = node.statements  # the last one gives the stated quantity
            lines += [(statement, "") for statement in others]
            lines.append((last, describe(parameter)))
        return lines + [(f"{name} <- {code}", "") for name, code in self._symbols.prior_definitions()]

    def _render(self) -> str:
        """Return the text of the program."""
        symbols = self._symbols
        plan = self.plan
        blocks = [loop.context() for loop in self._case_loops]

        def gathered(section: str) -> list[Any]:
            return [statement for block in blocks for statement in block[section]]

        priors = self._parameter_statements()
        # An observed zero under dpois(c - t) adds t to the log density. The constant keeps the mean positive.
        prior_zeros = {symbols.working("zero", "prior"): term for term in self._log_priors if term != "0"}
        priors += [
            (f"{zero} ~ dpois(1e4 - ({term}))", "adds the part in brackets to the log prior")
            for zero, term in prior_zeros.items()
        ]
        inequality_zeros = {
            symbols.working("zero", "violated"): inequality for inequality in plan.region.inequalities
        }
        zeros = [f"{zero} <- 0" for zero in (*prior_zeros, *inequality_zeros)]
        return render(
            "jags/model.jags.j2",
            **reported_context(self._reported),
            explained=Glossary(symbols.purposes).explained,
            blocks=blocks,
            open_priors=symbols.open_priors,
            computed_data=[(statement, "") for statement in gathered("computed_data") + zeros],
            priors=priors + gathered("joint_priors"),
            derived=[
                (f"{name} <- {symbols.formula(derived.value)}", derived.row.term if derived.row else "")
                for name, derived in zip(symbols.derived, plan.derived, strict=True)
            ],
            inequalities=[
                (f"{zero} ~ dbern({symbols.formula(inequality.formula)} <= 0)", inequality.text)
                for zero, inequality in inequality_zeros.items()
            ],
            rejection_constraints=[
                (f"{flag} <- {symbols.formula(constraint.formula)} > 0", constraint.text)
                for flag, constraint in zip(self._flags, plan.region.rejection_constraints, strict=True)
            ],
            family_sections=_joined_sections(block["sections"] for block in blocks),
            origins=gathered("origins"),
            phantoms=gathered("phantoms"),
            loops=gathered("loops"),
        )


def _joined_sections(by_block: Iterable[Mapping[str, list[Line]]]) -> dict[str, list[Line]]:
    """Merge the blocks' sections that have the same title."""
    joined: dict[str, list[Line]] = {}
    for sections in by_block:
        for title, statements in sections.items():
            joined.setdefault(title, []).extend(statements)
    return joined
