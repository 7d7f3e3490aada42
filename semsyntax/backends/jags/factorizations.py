"""Matrix factorizations written out as scalar JAGS statements, skipping the zeros."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from semsyntax.backends.symbols import Symbols, grouped, number, product
from semsyntax.plan.parts import Block, CovarianceSet


@dataclass
class Phantoms:
    """A matrix as W D Wᵀ, with W unit lower triangular. Every positive definite one has this form.

    A variable's phantom is the part of its residual that the earlier phantoms leave, with variance D.
    The later variables load on it with the weights in W.
    """

    statements: list[str] = field(default_factory=list)
    weights: dict[int, dict[int, str]] = field(default_factory=dict)  # by variable, then by phantom
    variances: dict[int, str] = field(default_factory=dict)


def phantoms(block: Block, covariances: CovarianceSet, symbols: Symbols, suffix: str) -> Phantoms:
    found = Phantoms()
    entries = {(cell.target, cell.source): symbols.value(cell) for cell in covariances.cells}
    for position, member in enumerate(covariances.members):
        own = found.weights[member] = {}
        for earlier in covariances.members[:position]:
            shared = [
                product(own[k], w, found.variances[k]) for k, w in found.weights[earlier].items() if k in own
            ]
            if shared or (member, earlier) in entries:
                own[earlier] = symbols.fresh(
                    "weight", block.names[member], "on", block.names[earlier], suffix
                )
                left = _difference(entries.get((member, earlier), "0"), shared)
                found.statements.append(f"{own[earlier]} <- ({left}) / {found.variances[earlier]}")
        found.variances[member] = symbols.fresh("unique", block.names[member], suffix)
        explained = [f"{weight}^2 * {found.variances[k]}" for k, weight in own.items()]
        found.statements.append(
            f"{found.variances[member]} <- {_difference(symbols.value(block.variances[member]), explained)}"
        )
    return found


def lkj_factor(block: Block, covariances: CovarianceSet, unique: Mapping[int, str], symbols: Symbols) -> str:
    shares = (f"{unique[k]} / {grouped(symbols.value(block.variances[k]))}" for k in covariances.members[1:])
    return f"pow(abs({product(*shares)}), {number(covariances.lkj)} - 1)"


def loop_determinant(block: Block, loop: list[int], symbols: Symbols) -> tuple[list[str], list[str]]:
    """Statements for Gaussian elimination on one loop's part of I - B, and the pivots."""
    matrix = {(member, member): "1" for member in loop}
    for path in block.paths:
        if path.target in loop and path.source in loop:
            matrix[path.target, path.source] = f"(0 - {symbols.value(path)})"
    statements = []
    for position, pivot in enumerate(loop):
        later = loop[position + 1 :]
        for row in (row for row in later if (row, pivot) in matrix):
            for column in (column for column in later if (pivot, column) in matrix):
                change = f"{matrix[row, pivot]} * {matrix[pivot, column]} / {matrix[pivot, pivot]}"
                name = symbols.fresh("eliminated", block.names[row], block.names[column])
                statements.append(f"{name} <- {_difference(matrix.get((row, column), '0'), [change])}")
                matrix[row, column] = name
    return statements, [matrix[member, member] for member in loop]


def _difference(first: str, rest: list[str]) -> str:
    return " - ".join([first, *rest])
