"""One part of an ordinal block in a specialized program: its data, matrices and likelihood."""

from collections.abc import Iterator
from typing import Any

from semsyntax.backends.stan.statements import Statements, array, vector
from semsyntax.backends.symbols import Line, Symbols
from semsyntax.families.ordinal.methods import method_for
from semsyntax.families.ordinal.stan import data as ordinal
from semsyntax.families.ordinal.subsets import item_columns, subsets_of
from semsyntax.plan.parts import Block, Origin, Plan


class SubsetWriter(Statements):
    """`part` is a position in `subsets_of(block)`. Without data there is one, with every continuous variable."""

    def __init__(self, plan: Plan, block: Block, symbols: Symbols, suffix: str, part: int) -> None:
        super().__init__(plan, block, symbols, suffix + f"_part{part + 1}" * bool(part))
        self._part, self._method = part, method_for(plan, block)
        self._function = ordinal.function_for(self._method)
        self._arguments = ordinal.method_arguments(self._function)
        self._arrays = ordinal.conditioning_arguments("weights")
        self._arrays += (argument for argument in self._arguments if argument.name != "scores")
        every = [column for column in range(len(block.observed)) if column not in item_columns(block)]
        self._given = [
            block.observed[column] for column in (subsets_of(block)[part].given if block.sample else every)
        ]
        self.samples_latent_z = any(argument.name == "scores" for argument in self._arguments)

    def legend(self) -> list[str]:
        return [] if self._part else [f"v: {', '.join(self.block.names)}"]

    def functions(self) -> list[str]:
        return ["given_continuous", self._function]

    def latent_z_size(self) -> int:
        part = subsets_of(self.block)[self._part]
        return 0 if self._plan.prior_only else ordinal.latent_z_count(self.block, part, self._method)

    def data(self) -> dict[str, Any]:
        found = ordinal.part_data(
            self.block, subsets_of(self.block)[self._part], self._method, self._plan.nodes, shared=False
        )
        arrays = {array.name: found[array.name] for array in self._arrays}
        data: dict[str, Any] = {"N": 0 if self._plan.prior_only else int(found["weights"].sum())}
        data |= arrays | {f"n_{name}": len(own) for name, own in arrays.items()}
        data["W"] = found["W"].reshape(len(found["weights"]), len(self._given)).T
        data |= {"n_scores": self.latent_z_size()} if self.samples_latent_z else {}
        data["origins"] = self.block.data.mean * (not self._plan.prior_only)
        return {name + self.suffix: value for name, value in data.items()}

    def context(self) -> dict[str, Any]:
        statements = [*self._matrices(), *([] if self._part else self.joint_priors()), *self._likelihood()]
        return {
            "title": self.suffix.strip("_") or "part1",
            "data": list(self._data()),
            "statements": statements,
        }

    def origins(self) -> dict[Origin, str]:
        keys = [] if self._part else self.block.observed_origins
        return {key: f"origins{self.suffix}[{i}]" for i, key in enumerate(keys, 1)}

    def position(self, variable: int) -> tuple[str, int]:
        return "Residual", variable

    def _data(self) -> Iterator[Line]:
        s, names = self.suffix, [self.block.names[variable] for variable in self._given]
        yield f"int<lower=0> N{s};", "cases; with none, the prior is sampled"
        yield "", f"See given_continuous and {self._function} for these."
        for argument in self._arrays:
            name = argument.name
            kind = f"array[n_{name}{s}] int" if argument.is_integer else f"vector[n_{name}{s}]"
            yield f"int n_{name}{s}; {kind} {name}{s};", ""
        yield f"matrix[{len(names)}, n_weights{s}] W{s};", ", ".join(names)
        if self.block.shifts and not self._part:
            yield (
                f"vector[{len(self.block.observed)}] origins{s};",
                "the observed variables' means; 0 if ordinal",
            )
        if self.samples_latent_z:
            yield f"int n_scores{s};", ""

    def _matrices(self) -> Iterator[Line]:
        for name, matrix in ordinal.matrices(self.block).items():
            size, columns = matrix.shape
            if name in {"intercepts", "cuts"}:
                yield f"vector[{size}] {name} = {vector(map(self.value, matrix.by_column()))};", ""
            else:
                yield f"matrix[{size}, {columns}] {name} = rep_matrix(0, {size}, {columns});", ""
                yield from self.assignments(name, matrix.entries)

    def _likelihood(self) -> Iterator[Line]:
        s, targets = self.suffix, ordinal.targets(self.block, self._method)
        fixed = len(self.block.structure.covariates)
        known = f"{array(self._given)}, {fixed}, {array(targets)}, W{s}, weights{s}"
        kind = f"tuple(real, matrix[{len(targets)}, n_weights{s}], matrix[{len(targets)}, {len(targets)}])"
        arguments = ", ".join(argument.name + s for argument in self._arguments)
        yield f"if (N{s}) {{", ""
        yield f"  {kind} part = given_continuous(\nPaths, Residual, intercepts, {known});", ""
        yield f"  target += part.1 + {self._function}(\npart.2, part.3, cuts, {arguments});", ""
        yield "}", ""
