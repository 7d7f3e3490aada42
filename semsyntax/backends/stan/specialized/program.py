"""A plan as a Stan program of its own, with the data and the starting values that it takes."""

from importlib.metadata import version
from typing import Any

import numpy as np

from semsyntax.backends.reported import Reported
from semsyntax.backends.request import Request
from semsyntax.backends.stan.binding import FUNCTION_NAMES
from semsyntax.backends.stan.family import StanFamily
from semsyntax.backends.stan.functions import function_names, function_templates
from semsyntax.backends.stan.specialized.parameters import Parameters
from semsyntax.backends.stan.specialized.priors import prior_statements
from semsyntax.backends.stan.specialized.statements import Writing
from semsyntax.backends.stan.text import KEYWORDS, data_names, without_unused, words_in
from semsyntax.backends.symbols import Symbols, group_suffix
from semsyntax.plan.parts import Plan
from semsyntax.support.arrays import Array
from semsyntax.support.resources import render

_RESERVED = ("lprior", "log_lik", "prior_only", "prior_scale", "prior_location", "prior_moment")
# What starts the names of values that the plan has in case a formula needs them.
_HELPERS = ("origin_", "derived_", "sample_mean", "mean_")


class SpecializedProgram:
    """One model's own Stan program.

    With `casewise`, its likelihood is a sum of `log_lik` over the cases, or over the clusters.

    Attributes:
        source: The text of the program.
        stated: The names of the quantities that the priors are stated on, in the order of the parameters.
    """

    def __init__(self, family: StanFamily, plan: Plan, casewise: bool = False) -> None:
        self._plan = plan
        suffixes = {group_suffix(plan, block) for block in plan.blocks}
        group_names = (stem + suffix for stem in family.data_names for suffix in suffixes)
        symbols = Symbols(plan, FUNCTION_NAMES, (*KEYWORDS, *_RESERVED, *function_names(), *group_names))
        self.stated = symbols.stated
        self._parameters = Parameters(plan, symbols)
        writing = Writing(
            plan, symbols, casewise, self._parameters.correlation_matrices, self._parameters.thresholds
        )
        self._groups = [family.group_writer(writing, blocks) for blocks in plan.blocks_by_group]
        self._reported = Reported(plan, symbols, "{} < 0 ? -1 : 1", self._parameters.thresholds)
        source = self._render(family, symbols, casewise)
        # A user's `:=` may look like a helper, but is there to be read.
        helpers = {name for name in words_in(source) if name.startswith(_HELPERS)} - {
            *symbols.defined.values()
        }
        self.source = without_unused(source, helpers)

    @property
    def samples_latent_values(self) -> bool:
        """Whether the program has parameters for each case, besides the model's."""
        return any(group.latent_z_shapes() for group in self._groups)

    def data(self, request: Request | None = None) -> dict[str, Any]:
        """Return the program's data by name. A request says which way each factor is to face."""
        of_groups = {name: value for group in self._groups for name, value in group.data().items()}
        available = {"prior_only": int(self._plan.prior_only), **of_groups, **self._reported.data(request)}
        declared = data_names(self.source)
        return {name: value for name, value in available.items() if name in declared}

    def inits(self, sampled: Array) -> dict[str, Any]:
        """Return a chain's starting values, from a point in the plan's sampled coordinates."""
        shapes = {name: shape for group in self._groups for name, shape in group.latent_z_shapes().items()}
        return self._parameters.inits(sampled) | {name: np.zeros(shape) for name, shape in shapes.items()}

    def _render(self, family: StanFamily, symbols: Symbols, casewise: bool) -> str:
        groups = self._groups
        origins = {
            key: code
            for group in groups
            for block in group.blocks
            for key, code in group.origins(block).items()
        }
        functions = [*self._parameters.functions, *(name for group in groups for name in group.functions())]
        return render(
            f"{family.templates}/specialized.stan.j2",
            version=version("semsyntax"),
            legend=self._legend(),
            functions=function_templates(functions),
            groups=groups,
            casewise=casewise,
            parameters=list(self._parameters.declarations()),
            transforms=list(self._parameters.transforms(origins)),
            priors=list(prior_statements(self._plan, symbols, self._parameters)),
            open_priors=symbols.open_priors,
            rejection_constraints=[
                (symbols.formula(constraint.formula), constraint.text)
                for constraint in self._plan.region.rejection_constraints
            ],
            reported=self._reported,
        )

    def _legend(self) -> list[str]:
        """Return the lines that name the variables in each vector: once, or by group if groups differ."""
        legends = [group.legend() for group in self._groups]
        if all(legend == legends[0] for legend in legends):
            return legends[0]
        return [f"In group {number}, {line}" for number, legend in enumerate(legends, 1) for line in legend]
