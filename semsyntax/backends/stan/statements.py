"""One block of a specialized program: its matrices, and the call of its likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

from semsyntax.backends.stan.binding import moment_data
from semsyntax.backends.stan.layout import Entry, Layout
from semsyntax.backends.stan.patterns import pattern_data
from semsyntax.backends.symbols import Line, Symbols, number
from semsyntax.errors import listing
from semsyntax.plan.parts import Block, Cell, Plan


def array(positions: Iterable[int]) -> str:
    listed = ", ".join(str(position + 1) for position in positions)
    return f"{{{listed}}}" if listed else "rep_array(0, 0)"


def vector(elements: Iterable[str]) -> str:
    return f"[{', '.join(elements)}]'"


class Statements(ABC):
    """What the blocks of every family have in common. `suffix` ends the names of the block's data."""

    samples_scores = False

    def __init__(self, plan: Plan, block: Block, symbols: Symbols, suffix: str) -> None:
        self._plan, self._symbols, self.block, self.suffix = plan, symbols, block, suffix

    @abstractmethod
    def legend(self) -> list[str]: ...

    @abstractmethod
    def functions(self) -> list[str]:
        """The files in templates/stan/functions that it needs, each after those that it calls."""

    @abstractmethod
    def data(self) -> dict[str, Any]: ...

    @abstractmethod
    def context(self, function: str) -> dict[str, Any]:
        """For the template. `function` is the name of a continuous likelihood."""

    @abstractmethod
    def position(self, variable: int) -> tuple[str, int]:
        """The matrix that has this variable's residual variance, and its row."""

    @abstractmethod
    def origins(self) -> dict[int, str]:
        """Those of the observed variables, for plan/centring.py; empty if another writer has this block's."""

    def scores(self) -> int:
        return 0

    def joint_priors(self) -> Iterator[Line]:
        for found in self.block.covariance_sets:
            if found.has_joint_prior:
                matrix = self.position(found.members[0])[0]
                members = array(self.position(member)[1] for member in found.members)
                yield f"target += lkj_kernel({matrix}[{members}, {members}], {number(found.lkj)});", ""
            elif any(self._plan.parameters[k].prior.family == "lkj" for k in found.parameters):
                names = [self.block.names[member] for member in found.members]
                yield "", f"lkj(1), which is flat, on the correlations of {listing(names)}"

    def assignments(self, matrix: str, entries: dict[tuple[int, int], Entry]) -> Iterator[Line]:
        for (row, column), entry in entries.items():
            # A parameter's name says which term it is, unless several terms share it.
            comment = (
                entry.row.term if isinstance(entry, Cell) and (entry.row.tie or not entry.row.free) else ""
            )
            yield f"{matrix}[{row + 1}, {column + 1}] = {self.value(entry)};", comment

    def value(self, entry: Entry) -> str:
        return self._symbols.formula(self._plan.formula(entry) if isinstance(entry, Cell) else entry)


class BlockWriter(Statements):
    """A block of continuous variables."""

    def __init__(self, plan: Plan, block: Block, symbols: Symbols, suffix: str) -> None:
        super().__init__(plan, block, symbols, suffix)
        self.layout = Layout(block)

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

    def context(self, function: str) -> dict[str, Any]:
        s, size = self.suffix, len(self.block.observed) + 1
        root = f"matrix[{size}, {size}] root{s} = pseudo_cases(N{s}, sample_mean{s}, sample_cov{s});"
        return {
            "title": s.replace("_g", "Group "),
            "data": list(self._data()),
            "transformed_data": [(root, "")],
            "statements": [*self._matrices(), *self.joint_priors(), *self._likelihood(function)],
        }

    def origins(self) -> dict[int, str]:
        return {v: f"sample_mean{self.suffix}[{i}]" for i, v in enumerate(self.block.observed, 1)}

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

    def _likelihood(self, function: str) -> Iterator[Line]:
        yield from self._psi_root()
        root, c, h = f"root{self.suffix}", self.layout.sizes["c"], self.layout.sizes["h"]
        passed = {
            "X": f"{root}[:{c}, :{h}]",
            "W": f"{root}[{c + 1}:{h}, :{h}]",
            "Y": f"{root}[{h + 1}:, :{h}]",
            "R": f"{root}[{h + 1}:, {h + 1}:]",
            **{name: name + self.suffix for name in ("N", "incomplete", "patterns")},
        }
        yield f"if (N{self.suffix}) target += {function}(\n{self._passed(passed)});", ""

    def _passed(self, data: dict[str, str]) -> str:
        known = data | {name: array(at) for name, at in self.layout.index_arrays.items()}
        return ", ".join(known.get(name, name) for name in self.layout.arguments)
