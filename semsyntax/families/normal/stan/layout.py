"""Where a plan's cells lie in the matrices of a shared program, for one form of the likelihood.

The programs write a block as  η = Alpha x + B η + ζ  and  y = Nu x + Lambda η + ε,  where Cov ζ = Psi,
Cov ε = Theta, and x is 1 followed by the fixed covariates. η has m members, y has p, and x has c. h counts x
and the observed members of η that the likelihood conditions on. psi and theta are the diagonals.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from semsyntax.backends.stan.matrices import Entry, Matrix
from semsyntax.frontend.analysis.structure import Form, Structure
from semsyntax.plan.parts import Block, Cell

type _Entries = dict[tuple[int, int], Entry]  # by row and column


class Conditions(NamedTuple):
    """The flags that select the statements in templates/families/normal/likelihood.stan.j2."""

    reduced_form: bool  # the Woodbury or the covariance form
    woodbury_form: bool
    covariance_form: bool
    precision_form: bool
    has_b: bool
    triangular: bool  # B is lower triangular
    has_loops: bool
    has_alpha: bool
    has_psi_blocks: bool  # Psi is not diagonal
    has_theta_blocks: bool  # Theta is not diagonal
    has_observed_eta: bool  # the likelihood conditions on observed members of eta
    has_outcomes: bool  # y is not empty
    has_no_outcomes: bool
    has_alpha_alone: bool  # there is an Alpha, with no B to carry it further
    has_zeros: bool  # some member of eta has a residual variance of zero
    has_missing: bool


# The arguments that the likelihood function can take, with their Stan types.
ARGUMENTS = {
    **dict.fromkeys(("X", "W", "Y", "R"), "data matrix"),
    "N": "int",
    **dict.fromkeys(("Lambda", "B", "Nu", "Alpha", "Psi_root", "Theta"), "matrix"),
    **dict.fromkeys(("psi", "theta"), "vector"),
    **dict.fromkeys(("varying", "latent", "observed"), "array[] int"),
    "incomplete": "data matrix",
    "patterns": "array[,] int",
}
# Those of them that a block's implied moments need.
MOMENT_ARGUMENTS = ("Lambda", "B", "Nu", "Alpha", "Psi_root", "Theta", "psi", "theta", "varying")


class Layout:
    """One block's matrices, with the sizes, index arrays and conditions that its likelihood takes."""

    def __init__(self, block: Block, form: Form | None = None, moments_only: bool = False) -> None:
        """Lay a block out for an algebraic form, which by default is the fastest.

        With `moments_only` it gives the implied moments, for a likelihood that another function computes.
        """
        structure = block.structure
        form = form or structure.forms[0]
        self.eta = block.indices(structure.structural)
        observed = [variable for variable in self.eta if variable not in block.latent]
        indicators = block.indices(structure.indicators)
        # The precision form conditions on eta's observed members; the others copy them into y.
        copied = [] if form == "precision" else observed
        self.outcomes = copied + indicators

        eta_row = {variable: row for row, variable in enumerate(self.eta)}
        y_row = {variable: row for row, variable in enumerate(indicators, len(copied))}
        self.matrices = _matrices(block, eta_row, y_row, copied)
        self.psi_blocks = [
            [eta_row[variable] for variable in block.indices(names)] for names in structure.psi_blocks
        ]
        c = 1 + len(structure.covariates)
        self.sizes = {
            "m": len(self.eta),
            "p": len(self.outcomes),
            "c": c,
            "h": c + len(observed) - len(copied),
        }
        varying = [variable for variable in self.eta if not block.variances[variable].row.is_zero]
        self.index_arrays = {
            "varying": [eta_row[variable] for variable in varying],
            "latent": [eta_row[variable] for variable in block.latent],
            "observed": [eta_row[variable] for variable in observed],
        }
        self.conditions = self._conditions(structure, form, moments_only)

    def _conditions(self, structure: Structure, form: Form, moments_only: bool) -> Conditions:
        has_alpha = bool(self.matrices["Alpha"].entries)
        return Conditions(
            reduced_form=form != "precision",
            woodbury_form=form == "woodbury",
            covariance_form=form == "covariance",
            precision_form=form == "precision",
            has_b=structure.has_b,
            triangular=structure.b_lower_triangular,
            has_loops=not structure.b_lower_triangular,
            has_alpha=has_alpha,
            has_psi_blocks=not structure.psi_diagonal,
            has_theta_blocks=not structure.theta_diagonal,
            has_observed_eta=self.sizes["h"] > self.sizes["c"],
            has_outcomes=bool(self.outcomes),
            has_no_outcomes=not self.outcomes,
            has_alpha_alone=has_alpha and not structure.has_b,
            has_zeros=len(self.index_arrays["varying"]) < len(self.eta),
            has_missing=structure.incomplete and not moments_only,
        )

    def reads(self, matrix: str) -> bool:
        """Say whether the likelihood reads this matrix; of Psi and Theta it may read the diagonal alone."""
        is_read = {
            "B": self.conditions.has_b,
            "Alpha": self.conditions.has_alpha,
            "Psi": self.conditions.has_psi_blocks,
            "Theta": self.conditions.has_theta_blocks,
        }
        return is_read.get(matrix, True)

    def variances(self, matrix: str) -> list[Entry]:
        """Return the diagonal of Psi or of Theta."""
        covariances = self.matrices[matrix]
        return [covariances.entries.get((row, row), 0.0) for row in range(covariances.shape[0])]


def _matrices(
    block: Block, eta_row: Mapping[int, int], y_row: Mapping[int, int], copied: Sequence[int]
) -> dict[str, Matrix]:
    """Return a block's matrices by name, given each variable's row in eta or in y.

    The `copied` members of eta take the first rows of y, with a loading of 1 and no residual.
    """
    m = len(eta_row)
    p = len(copied) + len(y_row)
    c = 1 + len(block.structure.covariates)
    copies: _Entries = {(row, eta_row[variable]): 1.0 for row, variable in enumerate(copied)}
    return {
        "Lambda": Matrix((p, m), copies | _place(block.paths, y_row, eta_row)),
        "B": Matrix((m, m), _place(block.paths, eta_row, eta_row)),
        "Nu": Matrix((p, c), _coefficients_on_x(block, y_row)),
        "Alpha": Matrix((m, c), _coefficients_on_x(block, eta_row)),
        "Psi": Matrix((m, m), _place(block.covariances, eta_row, eta_row)),
        "Theta": Matrix((p, p), _place(block.covariances, y_row, y_row)),
    }


def _place(cells: Sequence[Cell], rows: Mapping[int, int], columns: Mapping[int, int]) -> _Entries:
    """Place the cells whose target has one of these rows, and whose source has one of these columns."""
    return {
        (rows[cell.target], columns[cell.source]): cell
        for cell in cells
        if cell.target in rows and cell.source in columns
    }


def _coefficients_on_x(block: Block, rows: Mapping[int, int]) -> _Entries:
    """Place these variables' intercepts in the first column, and their slopes on the covariates after it."""
    intercepts: _Entries = {
        (row, 0): block.intercepts[variable]
        for variable, row in rows.items()
        if not block.intercepts[variable].row.is_zero
    }
    covariates = block.indices(block.structure.covariates)
    columns = {variable: column for column, variable in enumerate(covariates, 1)}
    return intercepts | _place(block.paths, rows, columns)
