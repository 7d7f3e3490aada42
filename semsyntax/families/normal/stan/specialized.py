"""One normal block of a model's own program: its matrices, and the call of its likelihood."""

from collections.abc import Iterator, Sequence
from typing import Any

from semsyntax.backends.stan.statements import Statements, array, vector
from semsyntax.backends.symbols import Line, Symbols
from semsyntax.families.normal.stan.layout import ARGUMENTS, Conditions, Layout
from semsyntax.families.normal.stan.patterns import moment_data, pattern_data
from semsyntax.plan.parts import Block, Origin, Plan


class LinearWriter(Statements):
    """A block of continuous variables."""

    def __init__(self, plan: Plan, block: Block, symbols: Symbols, suffix: str, layout: Layout) -> None:
        super().__init__(plan, block, symbols, suffix)
        self.layout = layout
        self.function = ""  # the name of the Stan function that it calls, which `linear_context` chooses

    def legend(self) -> list[str]:
        vectors = {
            "x": ["1", *self.block.structure.covariates],
            "eta": [self.block.names[variable] for variable in self.layout.eta],
            "y": [self.block.names[variable] for variable in self.layout.outcomes],
        }
        return [f"{symbol}: {', '.join(names)}" for symbol, names in vectors.items() if names]

    def functions(self) -> list[str]:
        known = self.layout.conditions
        needed = {
            "pseudo_cases": True,
            "lower_cholesky": known.has_outcomes or known.has_psi_blocks,
            "normal_cases": known.covariance_form,
            "integrate_factors": known.has_outcomes and not known.covariance_form,
            "woodbury_precision": known.has_missing and known.woodbury_form,
            "integrate_missing": known.has_missing,
        }
        return [name for name, wanted in needed.items() if wanted]

    def data(self) -> dict[str, Any]:
        own = moment_data(self.block) | pattern_data(self.block)
        if self._plan.prior_only:  # with means of zero, nothing is centred
            own |= {"N": 0, "sample_mean": 0 * own["sample_mean"]}
        return {name + self.suffix: value for name, value in own.items()}

    def context(self) -> dict[str, Any]:
        s, size = self.suffix, len(self.block.observed) + 1
        root = f"matrix[{size}, {size}] root{s} = pseudo_cases(N{s}, sample_mean{s}, sample_cov{s});"
        return {
            "title": s.replace("_g", "Group "),
            "data": list(self._data()),
            "transformed_data": [(root, "")],
            "statements": [*self._matrices(), *self.joint_priors(), *self._likelihood()],
        }

    def origins(self) -> dict[Origin, str]:
        return {key: f"sample_mean{self.suffix}[{i}]" for i, key in enumerate(self.block.observed_origins, 1)}

    def position(self, variable: int) -> tuple[str, int]:
        return self.layout.position[variable]

    def _data(self) -> Iterator[Line]:
        s, names = self.suffix, self.block.structure.observed
        yield f"int<lower=0> N{s};", f"cases{s.replace('_g', ' in group ')}; with none, the prior is sampled"
        yield "", f"In the order {', '.join(names)}"
        yield f"vector[{len(names)}] sample_mean{s};", ""
        yield f"cov_matrix[{len(names)}] sample_cov{s};", "divided by N"
        if self.layout.conditions.has_missing:
            data = pattern_data(self.block)
            yield "", "Those are of cases filled in with the means. See integrate_missing for the rest."
            yield "array[{}, {}] int patterns{};".format(*data["patterns"].shape, s), ""
            yield "matrix[{}, {}] incomplete{};".format(*data["incomplete"].shape, s), ""

    def _matrices(self) -> Iterator[Line]:
        layout = self.layout
        for name in ("Lambda", "B", "Nu", "Alpha"):
            if name not in layout.arguments:
                continue
            (rows, columns), entries = layout.matrices[name].shape, dict(layout.matrices[name].entries)
            yield f"matrix[{rows}, {columns}] {name} = rep_matrix(0, {rows}, {columns});", ""
            if name in {"Nu", "Alpha"} and sum(column == 0 for _, column in entries) > 2:
                column = [entries.pop((row, 0), 0.0) for row in range(rows)]
                yield f"{name}[:, 1] = {vector(map(self.value, column))};", ""
            yield from self.assignments(name, entries)
        for name in ("Psi", "Theta"):
            variances = [self.value(entry) for entry in layout.variances(name)]
            size = len(variances)
            if variances or name.lower() in layout.arguments:
                yield f"vector[{size}] {name.lower()}{f' = {vector(variances)}' if variances else ''};", ""
            if layout.present(name):
                yield (
                    f"matrix[{size}, {size}] {name} = diag_matrix({name.lower()});",
                    "only its lower triangle is read",
                )
                entries = layout.matrices[name].entries
                yield from self.assignments(
                    name, {at: entry for at, entry in entries.items() if at[0] != at[1]}
                )

    def _psi_root(self) -> Iterator[Line]:
        layout, m = self.layout, self.layout.sizes["m"]
        if layout.psi_blocks == [list(range(m))]:
            yield f"matrix[{m}, {m}] Psi_root = lower_cholesky(Psi);", ""
        elif layout.psi_blocks:
            yield f"matrix[{m}, {m}] Psi_root = diag_matrix(sqrt(psi));", ""
            for members in map(array, layout.psi_blocks):
                yield f"Psi_root[{members}, {members}] = lower_cholesky(Psi[{members}, {members}]);", ""

    def _likelihood(self) -> Iterator[Line]:
        yield from self._psi_root()
        root, c, h = f"root{self.suffix}", self.layout.sizes["c"], self.layout.sizes["h"]
        passed = {
            "X": f"{root}[:{c}, :{h}]",
            "W": f"{root}[{c + 1}:{h}, :{h}]",
            "Y": f"{root}[{h + 1}:, :{h}]",
            "R": f"{root}[{h + 1}:, {h + 1}:]",
            **{name: name + self.suffix for name in ("N", "incomplete", "patterns")},
        }
        yield f"if (N{self.suffix}) target += {self.function}(\n{self._passed(passed)});", ""

    def _passed(self, data: dict[str, str]) -> str:
        known = data | {name: array(at) for name, at in self.layout.index_arrays.items()}
        return ", ".join(known.get(name, name) for name in self.layout.arguments)


def linear_context(writers: Sequence[Statements], stem: str) -> dict[str, Any]:
    """Return the template's context, with one Stan function for all the blocks that take the same shortcuts.

    The functions are named `stem`, `stem_2` and so on.
    """
    functions: dict[Conditions, tuple[str, list[str]]] = {}
    for writer in writers:
        assert isinstance(writer, LinearWriter)
        name = f"{stem}_{len(functions) + 1}" if functions else stem
        declarations = [f"{ARGUMENTS[argument]} {argument}" for argument in writer.layout.arguments]
        writer.function, _ = functions.setdefault(writer.layout.conditions, (name, declarations))
    return {"likelihoods": functions, "blocks": [writer.context() for writer in writers]}
