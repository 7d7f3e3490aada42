"""One level of a group in a specialized program: its moments, and after the second, the likelihood."""

from collections.abc import Iterator
from typing import Any

from semsyntax.backends.stan.statements import array
from semsyntax.backends.symbols import Line, Symbols
from semsyntax.families.multilevel.levels import Levels
from semsyntax.families.multilevel.stan.data import data_arguments, group_data, level_layout, split_positions
from semsyntax.families.normal.stan.specialized import LinearWriter
from semsyntax.plan.parts import Block, Plan


class LevelWriter(LinearWriter):
    """Writes one level's moments. The writer of level 2 also writes the group's data and likelihood."""

    def __init__(self, plan: Plan, levels: Levels, block: Block, symbols: Symbols, group_suffix: str) -> None:
        suffix = f"{group_suffix}_l{block.structure.level}"
        super().__init__(plan, block, symbols, suffix, level_layout(block))
        self._levels = levels
        self._group_suffix = group_suffix
        self._is_last = block is levels.between
        self._needs_means = bool(levels.within.shifts or levels.between.shifts)

    def legend(self) -> list[str]:
        """Return the comment lines that name the level's variables in the order of the matrices."""
        return [f"Level {self.block.structure.level}, {line}" for line in super().legend()]

    def functions(self) -> list[str]:
        return ["two_levels"]

    def data(self) -> dict[str, Any]:
        """Return the level's data by their names in the program."""
        uses_data = not self._plan.prior_only
        data: dict[str, Any] = {}
        if self._needs_means:
            mean = self.block.data.mean
            data[f"sample_mean{self.suffix}"] = mean if uses_data else 0 * mean
        if self._is_last:
            arrays = group_data(self._levels)
            # The length that varies: the columns of the two matrices, and the rows of everything else.
            lengths = {
                f"n_{name}": values.shape[1] if name in ("cases", "clusters") else len(values)
                for name, values in arrays.items()
            }
            of_group = arrays | lengths | {"N": self._levels.within.data.size if uses_data else 0}
            data |= {name + self._group_suffix: value for name, value in of_group.items()}
        return data

    def context(self) -> dict[str, Any]:
        outcomes, predictors = self.layout.sizes["p"], self.layout.sizes["c"]
        name = f"moments{self.suffix}"
        stan_type = f"tuple(matrix[{outcomes}, {predictors}], matrix[{outcomes}, {outcomes}])"
        statements = [*self._matrices(), *self.joint_priors(), *self._psi_root()]
        statements.append((f"{name} = {self.function}({self._passed({})});", ""))
        return {
            "title": self.suffix.replace("_g", "Group ").replace("_l", ", level ").strip(", ").capitalize(),
            "data": list(self._data()),
            "declared": [(f"{stan_type} {name};", "the slopes of y on x, and its covariance")],
            "statements": statements,
            "after": [self._likelihood_call()] if self._is_last else [],
        }

    def _data(self) -> Iterator[Line]:
        """Yield the level's lines of the data block."""
        names = self.block.structure.observed
        if self._needs_means:
            yield f"vector[{len(names)}] sample_mean{self.suffix};", ", ".join(names)
        if not self._is_last:
            return
        suffix = self._group_suffix
        yield f"int<lower=0> N{suffix};", "cases; with none, the prior is sampled"
        yield "", "See two_levels for these."
        within, between = (block.structure for block in self._levels.blocks)
        shapes = {  # in which {} stands for the length that varies
            "cases": f"{1 + len(within.observed)}, {{}}",
            "clusters": f"{1 + len(between.observed)}, {{}}",
            "patterns": f"{{}}, {3 + len(within.observed) - len(within.covariates)}",
            "profiles": f"{{}}, {3 + len(between.observed) - len(between.covariates)}",
            "types": "{}, 4",
        }
        for stan_type, name in data_arguments():
            shape = shapes.get(name, "{}").format(f"n_{name}{suffix}")
            sized = f"array[{shape}] int" if stan_type.startswith("array") else f"{stan_type}[{shape}]"
            yield f"int n_{name}{suffix}; {sized} {name}{suffix};", ""

    def _likelihood_call(self) -> Line:
        """Return the statement that passes both levels' moments, and the data, to two_levels."""
        suffix = self._group_suffix
        passed = [
            *(f"moments{suffix}_l{level}.{member}" for level in (1, 2) for member in (1, 2)),
            *map(array, split_positions(self._levels).values()),
            *(argument.name + suffix for argument in data_arguments()),
        ]
        return f"if (N{suffix}) target += two_levels(\n{', '.join(passed)});", ""
