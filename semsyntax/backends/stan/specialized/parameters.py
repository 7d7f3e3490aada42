"""The parameters block of a specialized program, and the way from it to the quantities that have priors."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from semsyntax.backends.stan.specialized.statements import array, vector
from semsyntax.backends.symbols import Line, Symbols, describe, group_suffix, grouped, number, shift_amounts
from semsyntax.errors import listing
from semsyntax.frontend.algebra.formula import Leaf, add
from semsyntax.frontend.priors.prior import UNBOUNDED
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Block, CovarianceSet, Origin, Plan, Reparameterization
from semsyntax.support.arrays import Array


class Parameters:
    """Declares each parameter by its name, or else as part of one of Stan's constrained types.

    Attributes:
        cholesky_factors: By block and members, the name of the Cholesky factor of each complete set of
            correlations.
        correlation_matrices: The names of those correlations' matrices, by the same keys.
        thresholds: By parameter, the name of each threshold whose prior is not on lavaan's scale.
    """

    def __init__(self, plan: Plan, symbols: Symbols) -> None:
        self._plan = plan
        self._symbols = symbols
        self._sets = [(block, covariances) for block in plan.blocks for covariances in block.covariance_sets]
        self.cholesky_factors: dict[tuple[Block, tuple[int, ...]], str] = {}
        self.correlation_matrices: dict[tuple[Block, tuple[int, ...]], str] = {}
        for block, covariances in self._sets:
            if covariances.partial and covariances.is_complete:
                key = block, covariances.members
                self.cholesky_factors[key] = symbols.fresh("L_cor", block.reported[0].row.suffix)
                self.correlation_matrices[key] = symbols.fresh("Cor", block.reported[0].row.suffix)
        # The changes of variable that only ease sampling would obscure the program, so it has none of them.
        changes = [change for change in plan.region.reparameterizations if change.bounds != UNBOUNDED]
        self._ordered = self._ordered_thresholds({change.parameter: change for change in changes})
        in_ordered = {k for thresholds in self._ordered.values() for k in thresholds}
        self._dependent_bounds = [change for change in changes if change.parameter not in in_ordered]
        self._substitutes = self._find_substitutes()
        self.thresholds = {
            k: symbols.for_row("", plan.parameters[k].cell.row)
            for k in plan.of_kind("threshold")
            if plan.parameters[k].value != Leaf(k)
        }
        in_matrices = {k for _, covariances in self._complete_sets() for k in covariances.parameters}
        self._scalars = [k for k in range(len(plan.parameters)) if k not in in_ordered | in_matrices]

    @property
    def functions(self) -> list[str]:
        """The Stan functions that the transforms call."""
        return ["correlations"] if any(self._sets_with_zeros()) else []

    def declarations(self) -> Iterator[Line]:
        """Yield the lines of the parameters block."""
        coordinates = Coordinates(self._plan)
        for k in self._scalars:
            limits = {"lower": coordinates.lower[k], "upper": coordinates.upper[k]}
            bounds = ", ".join(
                f"{side}={number(limit)}" for side, limit in limits.items() if math.isfinite(limit)
            )
            comment = describe(self._plan.parameters[k], as_stated=k not in self._substitutes)
            name = self._symbols.stated[k]
            if k in self._substitutes:
                name, meaning = self._substitutes[k]
                comment += f", {meaning}"
            yield f"real<{bounds}> {name};" if bounds else f"real {name};", comment
        for name, thresholds in self._ordered.items():
            item = self._plan.parameters[thresholds[0]].cell.row.lhs
            yield f"ordered[{len(thresholds)}] {name};", f"for the thresholds of {item}"
        for block, covariances in self._complete_sets():
            name = self.cholesky_factors[block, covariances.members]
            members = listing([block.names[member] for member in covariances.members])
            yield (
                f"cholesky_factor_corr[{len(covariances.members)}] {name};",
                f"of the correlations of {members}",
            )

    def transforms(self, origins: Mapping[Origin, str]) -> Iterator[Line]:
        """Yield the statements that give every other stated quantity, and the derived values.

        `origins` has the code of the observed variables' means.
        """
        for name, thresholds in self._ordered.items():
            yield from (self._stated(k, f"{name}[{position}]") for position, k in enumerate(thresholds, 1))
        yield from self._correlations()
        for change in self._dependent_bounds:
            renamed = {change.parameter: self._substitutes[change.parameter][0]}
            yield self._stated(change.parameter, self._symbols.formula(change.stated, renamed))
            if change.jacobian is not None:
                yield f"jacobian += log({self._symbols.formula(change.jacobian, renamed)});", ""
        for name, derived in zip(self._symbols.derived, self._plan.derived, strict=True):
            comment = derived.row.term if derived.row else ""
            yield f"real {name} = {self._symbols.formula(derived.value)};", comment
        yield from self._intercepts(dict(origins))
        for k, name in self.thresholds.items():
            parameter = self._plan.parameters[k]
            code = self._symbols.formula(parameter.value)
            yield f"real {name} = {code};", describe(parameter, as_stated=False)

    def inits(self, sampled: Array) -> dict[str, Any]:
        """Return the values of the parameters block at a point in the plan's sampled coordinates."""
        stated = Coordinates(self._plan).expand(sampled).stated
        inits: dict[str, Any] = {}
        for k in self._scalars:
            if k in self._substitutes:
                inits[self._substitutes[k][0]] = sampled[k]
            else:
                inits[self._symbols.stated[k]] = stated[k]
        inits |= {name: stated[thresholds] for name, thresholds in self._ordered.items()}
        for block, covariances in self._complete_sets():
            correlations = np.eye(len(covariances.members))
            correlations[*zip(*covariances.pairs, strict=True)] = stated[covariances.parameters]
            inits[self.cholesky_factors[block, covariances.members]] = np.linalg.cholesky(correlations)
        return inits

    def _complete_sets(self) -> list[tuple[Block, CovarianceSet]]:
        return [
            (block, found) for block, found in self._sets if (block, found.members) in self.cholesky_factors
        ]

    def _sets_with_zeros(self) -> list[CovarianceSet]:
        """List the sets of free correlations that have zeros, for which Stan has no type."""
        return [
            covariances
            for _, covariances in self._sets
            if covariances.partial and not covariances.is_complete
        ]

    def _ordered_thresholds(self, changes: Mapping[int, Reparameterization]) -> dict[str, list[int]]:
        """Return, by the name of an ordered vector, each run of thresholds that only their order bounds."""
        runs: dict[int, list[int]] = {}  # by the last threshold so far
        for k in self._plan.of_kind("threshold"):
            change = changes.get(k)
            if change is None and self._plan.parameters[k].prior.bounds == UNBOUNDED:
                runs[k] = [k]
            elif change and k - 1 in runs and _is_next_in_order(change):
                runs[k] = [*runs.pop(k - 1), k]
        rows = {run[0]: self._plan.parameters[run[0]].cell.row for run in runs.values()}
        return {
            self._symbols.fresh("ordered", rows[run[0]].lhs, rows[run[0]].suffix): run
            for run in runs.values()
            if len(run) > 1
        }

    def _find_substitutes(self) -> dict[int, tuple[str, str]]:
        """Return, by parameter, the name and the meaning of any number that is sampled in its place."""
        symbols = self._symbols
        substitutes = {}
        for covariances in self._sets_with_zeros():
            for k in covariances.parameters:
                name = symbols.for_row("z", self._plan.parameters[k].cell.row)
                substitutes[k] = name, "as Fisher's z of a partial correlation"
        for change in self._dependent_bounds:
            is_share = math.isfinite(change.bounds[1])
            meaning = (
                "as a share of the way between its bounds" if is_share else "as a distance from its bound"
            )
            substitutes[change.parameter] = symbols.fresh("gap", symbols.stated[change.parameter]), meaning
        for block in self._plan.blocks:
            for shift in block.shifts:
                if shift.intercept is not None:
                    name = symbols.for_row("centred", self._plan.parameters[shift.intercept].cell.row)
                    substitutes[shift.intercept] = name, "with the predictors at their means"
        return substitutes

    def _stated(self, k: int, code: str) -> Line:
        """Return the statement that defines the stated quantity of parameter k."""
        return f"real {self._symbols.stated[k]} = {code};", describe(self._plan.parameters[k])

    def _correlations(self) -> Iterator[Line]:
        """Yield the statements that give each correlation of a set of three or more variables."""
        for block, covariances in self._complete_sets():
            key, size = (block, covariances.members), len(covariances.members)
            matrix = self.correlation_matrices[key]
            square = f"multiply_lower_tri_self_transpose({self.cholesky_factors[key]})"
            yield f"matrix[{size}, {size}] {matrix} = {square};", ""
            for k, (row, column) in zip(covariances.parameters, covariances.pairs, strict=True):
                yield self._stated(k, f"{matrix}[{row + 1}, {column + 1}]")
        for covariances in self._sets_with_zeros():
            parameters = covariances.parameters
            name, log_jacobian = self._symbols.fresh("cors"), self._symbols.fresh("log_jacobian")
            rows, columns = zip(*covariances.pairs, strict=True)
            sampled = vector(self._substitutes[k][0] for k in parameters)
            yield f"vector[{len(parameters)}] {name};", ""
            yield f"real {log_jacobian};", ""
            yield (
                f"({name}, {log_jacobian}) = correlations(\n{sampled}, {array(rows)}, {array(columns)});",
                "",
            )
            yield f"jacobian += {log_jacobian};", ""
            yield from (self._stated(k, f"{name}[{position}]") for position, k in enumerate(parameters, 1))

    def _intercepts(self, origins: dict[Origin, str]) -> Iterator[Line]:
        """Yield the statements that define origins and take the shifts off the centred intercepts."""
        for block in self._plan.blocks:
            suffix = group_suffix(self._plan, block) + ("_l2" if block.key.level > 1 else "")
            for shift, amount in shift_amounts(block, self._symbols, origins, suffix):
                if shift.intercept is None:
                    origin = origins[Origin(block.key, shift.variable)]
                    name = block.names[shift.variable]
                    yield f"real {origin} = {amount};", f"what its predictors add to the mean of {name}"
                else:
                    centred, _ = self._substitutes[shift.intercept]
                    yield self._stated(shift.intercept, f"{centred} - {grouped(amount)}")


def _is_next_in_order(change: Reparameterization) -> bool:
    """Say whether a parameter is the one before it plus any positive gap."""
    k = change.parameter
    sums = (add(Leaf(k - 1), Leaf(k)), add(Leaf(k), Leaf(k - 1)))
    return change.stated in sums and change.bounds == (0, math.inf)
