"""One part of an ordinal block in a specialized program: its data, matrices and likelihood."""

from collections.abc import Iterator
from typing import Any

from semsyntax.backends.stan import ordinal
from semsyntax.backends.stan.statements import Statements, array, vector
from semsyntax.backends.symbols import Line, Symbols
from semsyntax.plan.parts import Block, Plan


class PartWriter(Statements):
    """`part` is a position in `Block.parts`. Without data there is one, with every continuous variable."""

    def __init__(self, plan: Plan, block: Block, symbols: Symbols, suffix: str, part: int) -> None:
        super().__init__(plan, block, symbols, suffix + f"_part{part + 1}" * bool(part))
        self._part, self._method = part, plan.method_for(block)
        self._function = ordinal.function_for(self._method)
        self._arguments = [name for name in ordinal.SIGNATURES[self._function] if name != "scores"]
        every = [column for column in range(len(block.observed)) if column not in block.items]
        self._given = [
            block.observed[column] for column in (block.parts[part].given if block.sample else every)
        ]
        self.samples_scores = "scores" in ordinal.SIGNATURES[self._function]

    def legend(self) -> list[str]:
        return [f"v: {', '.join(self.block.names)}"]

    def functions(self) -> list[str]:
        return ["lower_cholesky", "given_continuous", *ordinal.HELPERS[self._function], self._function]

    def scores(self) -> int:
        part = self.block.parts[self._part]
        return 0 if self._plan.prior_only else ordinal.score_count(self.block, part, self._method)

    def data(self) -> dict[str, Any]:
        found = ordinal.part_data(
            self.block, self.block.parts[self._part], self._method, self._plan.nodes, shared=False
        )
        arrays = {name: found[name] for name in ("weights", *self._arguments)}
        data: dict[str, Any] = {"N": 0 if self._plan.prior_only else int(found["weights"].sum())}
        data |= arrays | {f"n_{name}": len(own) for name, own in arrays.items()}
        data["W"] = found["W"].reshape(len(found["weights"]), len(self._given)).T
        data |= {"n_scores": self.scores()} if self.samples_scores else {}
        data["origins"] = self.block.data.mean * (not self._plan.prior_only)
        return {name + self.suffix: value for name, value in data.items()}

    def context(self, _: str) -> dict[str, Any]:
        statements = [*self._matrices(), *([] if self._part else self.joint_priors()), *self._likelihood()]
        return {
            "title": self.suffix.strip("_") or "part1",
            "data": list(self._data()),
            "statements": statements,
        }

    def origins(self) -> dict[int, str]:
        return {
            v: f"origins{self.suffix}[{i}]" for i, v in enumerate(self.block.observed, 1) if not self._part
        }

    def position(self, variable: int) -> tuple[str, int]:
        return "Residual", variable

    def _data(self) -> Iterator[Line]:
        s, names = self.suffix, [self.block.names[variable] for variable in self._given]
        yield f"int<lower=0> N{s};", "cases; with none, the prior is sampled"
        yield "", f"See given_continuous and {self._function} for these."
        for name in ("weights", *self._arguments):
            kind = f"vector[n_{name}{s}]" if name in ordinal.REAL else f"array[n_{name}{s}] int"
            yield f"int n_{name}{s}; {kind} {name}{s};", ""
        yield f"matrix[{len(names)}, n_weights{s}] W{s};", ", ".join(names)
        if self.block.shifts and not self._part:
            yield (
                f"vector[{len(self.block.observed)}] origins{s};",
                "the observed variables' means; 0 if ordinal",
            )
        if self.samples_scores:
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
        arguments = ", ".join(name + s for name in ordinal.SIGNATURES[self._function])
        yield f"if (N{s}) {{", ""
        yield f"  {kind} part = given_continuous(\nPaths, Residual, intercepts, {known});", ""
        yield f"  target += part.1 + {self._function}(\npart.2, part.3, cuts, {arguments});", ""
        yield "}", ""
