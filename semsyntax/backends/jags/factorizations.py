"""Matrix factorizations written out as scalar JAGS statements, skipping the zeros."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from semsyntax.backends.symbols import Symbols, grouped, negated, number, product, total
from semsyntax.plan.parts import Block, CovarianceSet


@dataclass
class Phantoms:
    """A covariance matrix as W D Wᵀ, with W unit lower triangular and D diagonal.

    Every positive definite matrix has this form.

    A variable's phantom is the part of its residual that the earlier phantoms leave, with variance D.
    The later variables load on it with the weights in W.
    """

    statements: list[str] = field(default_factory=list)
    weights: dict[int, dict[int, str]] = field(default_factory=dict)  # W's nodes, by variable and phantom
    variances: dict[int, str] = field(default_factory=dict)  # D's nodes, by variable


def phantoms(block: Block, covariances: CovarianceSet, symbols: Symbols, suffix: str) -> Phantoms:
    """Write the factorization Σ = W D Wᵀ of one covariance set, row by row.

    W[i, j] = (Σ[i, j] - sum of W[i, m] W[j, m] D[m] over m < j) / D[j], and
    D[i] = Σ[i, i] - sum of W[i, m]² D[m] over m < i.
    """
    statements = []
    weights: dict[int, dict[int, str]] = {}
    variances: dict[int, str] = {}
    entries = {(cell.target, cell.source): symbols.value(cell) for cell in covariances.cells}
    for position, member in enumerate(covariances.members):
        row = weights[member] = {}
        for earlier in covariances.members[:position]:
            shared = [
                product(row[phantom], weight, variances[phantom])
                for phantom, weight in weights[earlier].items()
                if phantom in row
            ]
            if shared or (member, earlier) in entries:
                row[earlier] = symbols.working(
                    "weight", block.names[member], "on", block.names[earlier], suffix
                )
                remainder = _difference(entries.get((member, earlier), "0"), shared)
                statements.append(
                    f"{row[earlier]} <- {grouped(remainder) if shared else remainder} / {variances[earlier]}"
                )
        variances[member] = symbols.working("unique", block.names[member], suffix)
        explained = [f"{weight}^2 * {variances[phantom]}" for phantom, weight in row.items()]
        unexplained = _difference(symbols.value(block.variances[member]), explained)
        statements.append(f"{variances[member]} <- {unexplained}")
    return Phantoms(statements, weights, variances)


def lkj_factor(block: Block, covariances: CovarianceSet, unique: Mapping[int, str], symbols: Symbols) -> str:
    """Return the code of the LKJ kernel det(R)^(η - 1) of a covariance set's correlation matrix R.

    det(R) is the product over the variables of their phantoms' variances, `unique`, divided by their own.
    """
    shares = (
        f"{unique[member]} / {grouped(symbols.value(block.variances[member]))}"
        for member in covariances.members[1:]
    )
    return f"pow(abs({product(*shares)}), {number(covariances.lkj)} - 1)"


def loop_determinant(block: Block, loop: list[int], symbols: Symbols) -> tuple[list[str], list[str]]:
    """Return the statements of Gaussian elimination on a feedback loop's part of I - B, and the pivots.

    The determinant is the product of the pivots.
    """
    matrix = {(member, member): "1" for member in loop}
    for path in block.paths:
        if path.target in loop and path.source in loop:
            matrix[path.target, path.source] = f"({negated(symbols.value(path))})"
    statements = []
    for position, pivot in enumerate(loop):
        later = loop[position + 1 :]
        rows = [row for row in later if (row, pivot) in matrix]
        columns = [column for column in later if (pivot, column) in matrix]
        for row in rows:
            for column in columns:
                change = f"{matrix[row, pivot]} * {matrix[pivot, column]}"
                if matrix[pivot, pivot] != "1":
                    change += f" / {matrix[pivot, pivot]}"
                name = symbols.fresh("eliminated", block.names[row], block.names[column])
                statements.append(f"{name} <- {_difference(matrix.get((row, column), '0'), [change])}")
                matrix[row, column] = name
    return statements, [matrix[member, member] for member in loop]


def _difference(first: str, rest: list[str]) -> str:
    """Return the code of `first` less each product in `rest`."""
    return total([first, *map(negated, rest)])
