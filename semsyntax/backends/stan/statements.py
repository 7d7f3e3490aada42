"""One block of a specialized program: its matrices, and the call of its likelihood."""

from collections.abc import Iterable, Iterator
from typing import Any

from semsyntax.backends.stan.binding import sample_data
from semsyntax.backends.stan.layout import Entry, Layout
from semsyntax.backends.symbols import Line, Symbols, number
from semsyntax.errors import listing
from semsyntax.plan.parts import Block, Cell, Plan


def array(positions: Iterable[int]) -> str:
    return "{" + ", ".join(str(position + 1) for position in positions) + "}"


def vector(elements: Iterable[str]) -> str:
    return f"[{', '.join(elements)}]'"


class BlockWriter:
    """`suffix` ends the names of the block's data."""

    def __init__(self, plan: Plan, block: Block, symbols: Symbols, suffix: str) -> None:
        self._plan, self._symbols = plan, symbols
        self.block, self.suffix, self.layout = block, suffix, Layout(block)

    def legend(self) -> list[str]:
        vectors = {
            "x": ["1", *self.block.structure.covariates],
            "eta": [self.block.names[variable] for variable in self.layout.eta],
            "y": [self.block.names[variable] for variable in self.layout.outcomes],
        }
        return [f"{symbol}: {', '.join(names)}" for symbol, names in vectors.items() if names]

    def context(self, function: str) -> dict[str, Any]:
        """For the template. `function` is the name of the likelihood."""
        data = sample_data(self.block) if self.layout.conditions.has_missing else {}
        return {
            "suffix": self.suffix,
            "where": self.suffix.replace("_g", " in group "),
            "observed": self.block.structure.observed,
            "missing": {name: data[name].shape for name in ("patterns", "incomplete") if data},
            "statements": [*self._matrices(), *self._joint_priors(), *self._likelihood(function)],
        }

    def _matrices(self) -> Iterator[Line]:
        layout = self.layout
        for name in ("Lambda", "B", "Nu", "Alpha"):
            if name not in layout.arguments:
                continue
            (rows, columns), entries = layout.matrices[name].shape, dict(layout.matrices[name].entries)
            yield f"matrix[{rows}, {columns}] {name} = rep_matrix(0, {rows}, {columns});", ""
            if name in {"Nu", "Alpha"} and sum(column == 0 for _, column in entries) > 2:
                column = [entries.pop((row, 0), 0.0) for row in range(rows)]
                yield f"{name}[:, 1] = {vector(map(self._value, column))};", ""
            yield from self._assignments(name, entries)
        for name in ("Psi", "Theta"):
            variances = [self._value(entry) for entry in layout.variances(name)]
            size = len(variances)
            if variances or name.lower() in layout.arguments:
                yield f"vector[{size}] {name.lower()}{f' = {vector(variances)}' if variances else ''};", ""
            if layout.present(name):
                yield (
                    f"matrix[{size}, {size}] {name} = diag_matrix({name.lower()});",
                    "only its lower triangle is read",
                )
                entries = layout.matrices[name].entries
                yield from self._assignments(
                    name, {at: entry for at, entry in entries.items() if at[0] != at[1]}
                )

    def _joint_priors(self) -> Iterator[Line]:
        for found in self.block.covariance_sets:
            if found.has_joint_prior:
                matrix = self.layout.position[found.members[0]][0]
                members = array(self.layout.position[member][1] for member in found.members)
                yield f"target += lkj_kernel({matrix}[{members}, {members}], {number(found.lkj)});", ""
            elif any(self._plan.parameters[k].prior.family == "lkj" for k in found.parameters):
                names = [self.block.names[member] for member in found.members]
                yield "", f"lkj(1), which is flat, on the correlations of {listing(names)}"

    def _likelihood(self, function: str) -> Iterator[Line]:
        layout, (m, c, h) = self.layout, (self.layout.sizes[size] for size in "mch")
        if layout.psi_blocks == [list(range(m))]:
            yield f"matrix[{m}, {m}] Psi_root = lower_cholesky(Psi);", ""
        elif layout.psi_blocks:
            yield f"matrix[{m}, {m}] Psi_root = diag_matrix(sqrt(psi));", ""
            for members in map(array, layout.psi_blocks):
                yield f"Psi_root[{members}, {members}] = lower_cholesky(Psi[{members}, {members}]);", ""
        root = f"root{self.suffix}"
        passed = {
            "X": f"{root}[:{c}, :{h}]",
            "W": f"{root}[{c + 1}:{h}, :{h}]",
            "Y": f"{root}[{h + 1}:, :{h}]",
            "R": f"{root}[{h + 1}:, {h + 1}:]",
            **{name: name + self.suffix for name in ("N", "incomplete", "patterns")},
            **{name: array(at) if at else "rep_array(0, 0)" for name, at in layout.index_arrays.items()},
        }
        arguments = ", ".join(passed.get(name, name) for name in layout.arguments)
        yield f"if (N{self.suffix}) target += {function}(\n{arguments});", ""

    def _assignments(self, matrix: str, entries: dict[tuple[int, int], Entry]) -> Iterator[Line]:
        for (row, column), entry in entries.items():
            # A parameter's name says which term it is, unless several terms share it.
            comment = (
                entry.row.term if isinstance(entry, Cell) and (entry.row.tie or not entry.row.free) else ""
            )
            yield f"{matrix}[{row + 1}, {column + 1}] = {self._value(entry)};", comment

    def _value(self, entry: Entry) -> str:
        return self._symbols.formula(self._plan.formula(entry) if isinstance(entry, Cell) else entry)
