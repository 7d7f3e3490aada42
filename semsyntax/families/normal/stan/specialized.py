"""One normal block of a model's own program: its matrices, and the call of its likelihood."""

from collections.abc import Iterator, Sequence
from typing import Any

from semsyntax.backends.stan.statements import BlockWriter, array, vector
from semsyntax.backends.symbols import Line, Symbols
from semsyntax.families.normal.stan.layout import ARGUMENTS, Conditions, Layout
from semsyntax.families.normal.stan.patterns import moment_data, pattern_data
from semsyntax.plan.parts import Block, Origin, Plan


class LinearWriter(BlockWriter):
    """Writes the data, the matrices and the likelihood of one block of continuous variables."""

    def __init__(self, plan: Plan, block: Block, symbols: Symbols, suffix: str, layout: Layout) -> None:
        super().__init__(plan, block, symbols, suffix)
        self.layout = layout
        self.function = ""  # the name of the Stan function that it calls, which `linear_context` chooses

    def legend(self) -> list[str]:
        """List the members of the vectors x, eta and y, for a comment in the program."""
        vectors = {
            "x": ["1", *self.block.structure.covariates],
            "eta": [self.block.names[variable] for variable in self.layout.eta],
            "y": [self.block.names[variable] for variable in self.layout.outcomes],
        }
        return [f"{symbol}: {', '.join(names)}" for symbol, names in vectors.items() if names]

    def functions(self) -> list[str]:
        conditions = self.layout.conditions
        is_needed = {
            "pseudo_cases": True,
            "lower_cholesky": conditions.has_outcomes or conditions.has_psi_blocks,
            "normal_cases": conditions.covariance_form,
            "integrate_factors": conditions.has_outcomes and not conditions.covariance_form,
            "woodbury_precision": conditions.has_missing and conditions.woodbury_form,
            "integrate_missing": conditions.has_missing,
        }
        return [name for name, needed in is_needed.items() if needed]

    def data(self) -> dict[str, Any]:
        """Return the block's sufficient statistics, by their names in the program."""
        statistics = moment_data(self.block) | pattern_data(self.block)
        if self._plan.prior_only:  # with means of zero, nothing is centred
            statistics |= {"N": 0, "sample_mean": 0 * statistics["sample_mean"]}
        return {name + self.suffix: value for name, value in statistics.items()}

    def context(self) -> dict[str, Any]:
        suffix = self.suffix
        size = len(self.block.observed) + 1
        moments = f"N{suffix}, sample_mean{suffix}, sample_cov{suffix}"
        return {
            "title": suffix.replace("_g", "Group "),
            "data": list(self._data()),
            "transformed_data": [(f"matrix[{size}, {size}] root{suffix} = pseudo_cases({moments});", "")],
            "statements": [*self._matrices(), *self.joint_priors(), *self._likelihood()],
        }

    def origins(self) -> dict[Origin, str]:
        return {key: f"sample_mean{self.suffix}[{i}]" for i, key in enumerate(self.block.observed_origins, 1)}

    def position(self, variable: int) -> tuple[str, int]:
        return self.layout.position[variable]

    def _data(self) -> Iterator[Line]:
        """Yield the declarations of the block's data."""
        suffix = self.suffix
        names = self.block.structure.observed
        where = suffix.replace("_g", " in group ")
        yield f"int<lower=0> N{suffix};", f"cases{where}; with none, the prior is sampled"
        yield "", f"In the order {', '.join(names)}"
        yield f"vector[{len(names)}] sample_mean{suffix};", ""
        yield f"cov_matrix[{len(names)}] sample_cov{suffix};", "divided by N"
        if self.layout.conditions.has_missing:
            data = pattern_data(self.block)
            yield "", "Those are of cases filled in with the means. See integrate_missing for the rest."
            yield "array[{}, {}] int patterns{};".format(*data["patterns"].shape, suffix), ""
            yield "matrix[{}, {}] incomplete{};".format(*data["incomplete"].shape, suffix), ""

    def _matrices(self) -> Iterator[Line]:
        """Yield the statements that declare and fill the matrices that the likelihood reads."""
        for name in ("Lambda", "B", "Nu", "Alpha"):
            if name in self.layout.arguments:
                yield from self._coefficient_matrix(name)
        for name in ("Psi", "Theta"):
            yield from self._covariance_matrix(name)

    def _coefficient_matrix(self, name: str) -> Iterator[Line]:
        rows, columns = self.layout.matrices[name].shape
        entries = dict(self.layout.matrices[name].entries)
        yield f"matrix[{rows}, {columns}] {name} = rep_matrix(0, {rows}, {columns});", ""
        # More than two intercepts read better as one vector.
        if name in {"Nu", "Alpha"} and sum(column == 0 for _, column in entries) > 2:
            intercepts = [entries.pop((row, 0), 0.0) for row in range(rows)]
            yield f"{name}[:, 1] = {vector(map(self.value, intercepts))};", ""
        yield from self.assignments(name, entries)

    def _covariance_matrix(self, name: str) -> Iterator[Line]:
        """Yield the diagonal of Psi or of Theta, and then the matrix if it has covariances."""
        diagonal = name.lower()
        variances = [self.value(entry) for entry in self.layout.variances(name)]
        size = len(variances)
        if variances:
            yield f"vector[{size}] {diagonal} = {vector(variances)};", ""
        elif diagonal in self.layout.arguments:
            yield f"vector[0] {diagonal};", ""
        if self.layout.reads(name):
            yield (
                f"matrix[{size}, {size}] {name} = diag_matrix({diagonal});",
                "only its lower triangle is read",
            )
            entries = self.layout.matrices[name].entries
            covariances = {(row, column): entry for (row, column), entry in entries.items() if row != column}
            yield from self.assignments(name, covariances)

    def _psi_root(self) -> Iterator[Line]:
        """Yield the statements for the Cholesky factor of Psi, one block of it at a time."""
        layout = self.layout
        m = layout.sizes["m"]
        if layout.psi_blocks == [list(range(m))]:
            yield f"matrix[{m}, {m}] Psi_root = lower_cholesky(Psi);", ""
        elif layout.psi_blocks:
            yield f"matrix[{m}, {m}] Psi_root = diag_matrix(sqrt(psi));", ""
            for members in map(array, layout.psi_blocks):
                yield f"Psi_root[{members}, {members}] = lower_cholesky(Psi[{members}, {members}]);", ""

    def _likelihood(self) -> Iterator[Line]:
        """Yield the call of the likelihood on the pseudo-cases. layout.py defines the sizes c and h."""
        yield from self._psi_root()
        root = f"root{self.suffix}"
        c, h = self.layout.sizes["c"], self.layout.sizes["h"]
        passed = {
            "X": f"{root}[:{c}, :{h}]",
            "W": f"{root}[{c + 1}:{h}, :{h}]",
            "Y": f"{root}[{h + 1}:, :{h}]",
            "R": f"{root}[{h + 1}:, {h + 1}:]",
            **{name: name + self.suffix for name in ("N", "incomplete", "patterns")},
        }
        yield f"if (N{self.suffix}) target += {self.function}(\n{self._passed(passed)});", ""

    def _passed(self, data: dict[str, str]) -> str:
        """Return the arguments of the call, given the code of those that are data."""
        code = data | {name: array(rows) for name, rows in self.layout.index_arrays.items()}
        return ", ".join(code.get(name, name) for name in self.layout.arguments)


def linear_context(writers: Sequence[BlockWriter], stem: str) -> dict[str, Any]:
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
