"""One subset of an ordinal block's cases in a specialized program: its data, matrices and likelihood."""

from collections.abc import Iterator
from typing import Any

from semsyntax.backends.stan.statements import BlockWriter, array, vector
from semsyntax.backends.symbols import Line, Symbols
from semsyntax.families.ordinal.methods import MAX_GRID_FACTORS, method_for
from semsyntax.families.ordinal.stan.data import (
    block_matrices,
    conditioning_arguments,
    function_for,
    latent_z_count,
    method_arguments,
    subset_data,
    target_variables,
)
from semsyntax.families.ordinal.subsets import item_columns, subsets_of
from semsyntax.plan.parts import Block, Origin, Plan


class SubsetWriter(BlockWriter):
    """Writes the likelihood of one subset of a block's cases, which the program calls a part.

    `number` is a position in `subsets_of(block)`. Without data there is one subset, with every continuous
    variable. A block's first subset also writes what belongs to the whole block.
    """

    def __init__(self, plan: Plan, block: Block, symbols: Symbols, suffix: str, number: int) -> None:
        super().__init__(plan, block, symbols, f"{suffix}_part{number + 1}" if number else suffix)
        self._number = number
        self._is_first = number == 0
        self._method = method_for(plan, block)
        self._function = function_for(self._method)
        self._arguments = method_arguments(self._function)
        self._arrays = conditioning_arguments("weights")
        self._arrays += (argument for argument in self._arguments if argument.name != "scores")
        if block.sample:
            columns = subsets_of(block)[number].continuous_columns
        else:
            columns = [column for column in range(len(block.observed)) if column not in item_columns(block)]
        self._continuous = [block.observed[column] for column in columns]
        self.samples_latent_z = any(argument.name == "scores" for argument in self._arguments)

    def legend(self) -> list[str]:
        """Return the comment lines that name the variables in the order of the matrices."""
        return [f"v: {', '.join(self.block.names)}"] if self._is_first else []

    def functions(self) -> list[str]:
        return ["given_continuous", self._function]

    def latent_z_size(self) -> int:
        """Count the standard normal variables that are sampled for the subset's cases."""
        subset = subsets_of(self.block)[self._number]
        return 0 if self._plan.prior_only else latent_z_count(self.block, subset, self._method)

    def data(self) -> dict[str, Any]:
        """Return the subset's data by their names in the program."""
        uses_data = not self._plan.prior_only
        subset = subsets_of(self.block)[self._number]
        # The prior alone needs no grid, but the program's data still declare one.
        nodes = self._plan.nodes if uses_data else (2,) * MAX_GRID_FACTORS
        available = subset_data(self.block, subset, self._method, nodes, shared=False)
        arrays = {argument.name: available[argument.name] for argument in self._arrays}
        data: dict[str, Any] = {"N": int(available["weights"].sum()) if uses_data else 0}
        data |= arrays | {f"n_{name}": len(values) for name, values in arrays.items()}
        data["W"] = available["W"].reshape(len(available["weights"]), len(self._continuous)).T
        if self.samples_latent_z:
            data["n_scores"] = self.latent_z_size()
        data["origins"] = self.block.data.mean if uses_data else 0 * self.block.data.mean
        return {name + self.suffix: value for name, value in data.items()}

    def context(self) -> dict[str, Any]:
        statements = list(self._matrices())
        if self._is_first:
            statements += self.joint_priors()
        statements += self._likelihood()
        return {
            "title": self.suffix.strip("_") or "part1",
            "data": list(self._declarations()),
            "statements": statements,
        }

    def origins(self) -> dict[Origin, str]:
        keys = self.block.observed_origins if self._is_first else []
        return {key: f"origins{self.suffix}[{position}]" for position, key in enumerate(keys, 1)}

    def position(self, variable: int) -> tuple[str, int]:
        return "Residual", variable

    def _declarations(self) -> Iterator[Line]:
        """Yield the subset's lines of the data block."""
        suffix = self.suffix
        names = [self.block.names[variable] for variable in self._continuous]
        yield f"int<lower=0> N{suffix};", "cases; with none, the prior is sampled"
        yield "", f"See given_continuous and {self._function} for these."
        for argument in self._arrays:
            name = argument.name + suffix
            stan_type = f"array[n_{name}] int" if argument.is_integer else f"vector[n_{name}]"
            yield f"int n_{name}; {stan_type} {name};", ""
        yield f"matrix[{len(names)}, n_weights{suffix}] W{suffix};", ", ".join(names)
        if self.block.shifts and self._is_first:
            yield (
                f"vector[{len(self.block.observed)}] origins{suffix};",
                "the observed variables' means; 0 if ordinal",
            )
        if self.samples_latent_z:
            yield f"int n_scores{suffix};", ""

    def _matrices(self) -> Iterator[Line]:
        """Yield the statements that declare and fill the block's matrices."""
        for name, matrix in block_matrices(self.block).items():
            rows, columns = matrix.shape
            if name in {"intercepts", "cuts"}:
                yield f"vector[{rows}] {name} = {vector(map(self.value, matrix.by_column()))};", ""
            else:
                yield f"matrix[{rows}, {columns}] {name} = rep_matrix(0, {rows}, {columns});", ""
                yield from self.assignments(name, matrix.entries)

    def _likelihood(self) -> Iterator[Line]:
        """Yield the calls of given_continuous and of the method's function."""
        suffix = self.suffix
        targets = target_variables(self.block, self._method)
        size = len(targets)
        fixed = len(self.block.structure.covariates)
        conditioning = f"{array(self._continuous)}, {fixed}, {array(targets)}, W{suffix}, weights{suffix}"
        stan_type = f"tuple(real, matrix[{size}, n_weights{suffix}], matrix[{size}, {size}])"
        arguments = ", ".join(argument.name + suffix for argument in self._arguments)
        yield f"if (N{suffix}) {{", ""
        yield f"  {stan_type} part = given_continuous(\nPaths, Residual, intercepts, {conditioning});", ""
        yield f"  target += part.1 + {self._function}(\npart.2, part.3, cuts, {arguments});", ""
        yield "}", ""
