"""Where a plan's cells lie in the matrices of a Stan program, for one form of the likelihood."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from semsyntax.backends.stan.matrices import Entry, Matrix
from semsyntax.frontend.analysis.structure import Form
from semsyntax.plan.parts import Block, Cell


class Conditions(NamedTuple):
    """What selects the statements of the likelihood in templates/families/normal/likelihood.stan.j2."""

    reduced_form: bool
    woodbury_form: bool
    covariance_form: bool
    precision_form: bool
    has_b: bool
    triangular: bool
    has_loops: bool
    has_alpha: bool
    has_psi_blocks: bool
    has_theta_blocks: bool
    has_observed_eta: bool
    has_outcomes: bool
    has_no_outcomes: bool
    has_alpha_alone: bool  # with no B to carry it further
    has_zeros: bool
    has_missing: bool


# Of the likelihood, with their Stan types.
ARGUMENTS = {
    **dict.fromkeys(("X", "W", "Y", "R"), "data matrix"),
    "N": "int",
    **dict.fromkeys(("Lambda", "B", "Nu", "Alpha", "Psi_root", "Theta"), "matrix"),
    **dict.fromkeys(("psi", "theta"), "vector"),
    **dict.fromkeys(("varying", "latent", "observed"), "array[] int"),
    "incomplete": "data matrix",
    "patterns": "array[,] int",
}
OF_MOMENTS = ("Lambda", "B", "Nu", "Alpha", "Psi_root", "Theta", "psi", "theta", "varying")  # of one level


class Layout:
    def __init__(self, block: Block, form: Form | None = None, moments_only: bool = False) -> None:
        """Lay a block out for an algebraic form, which by default is the fastest.

        With `moments_only` it gives the implied moments, for a likelihood that another function computes.
        """
        structure = block.structure
        self._taken = OF_MOMENTS if moments_only else tuple(ARGUMENTS)
        form = form or structure.forms[0]
        covariates = block.indices(structure.covariates)
        self.eta = block.indices(structure.structural)
        observed = [variable for variable in self.eta if variable not in block.latent]
        indicators = block.indices(structure.indicators)
        # The precision form conditions on eta's observed members; the others copy them into y.
        copied = [] if form == "precision" else observed
        self.outcomes = copied + indicators
        eta_row = {variable: row for row, variable in enumerate(self.eta)}
        y_row = {variable: len(copied) + row for row, variable in enumerate(indicators)}
        varying = [eta_row[variable] for variable in self.eta if not block.variances[variable].row.is_zero]
        m, p, c = len(self.eta), len(self.outcomes), 1 + len(covariates)

        def pick(
            cells: Sequence[Cell], rows: dict[int, int], columns: dict[int, int]
        ) -> dict[tuple[int, int], Entry]:
            return {
                (rows[e.target], columns[e.source]): e
                for e in cells
                if e.target in rows and e.source in columns
            }

        def on_x(rows: dict[int, int]) -> dict[tuple[int, int], Entry]:
            intercepts = {
                (row, 0): block.intercepts[v]
                for v, row in rows.items()
                if not block.intercepts[v].row.is_zero
            }
            return {
                **intercepts,
                **pick(block.paths, rows, {v: 1 + column for column, v in enumerate(covariates)}),
            }

        copies: dict[tuple[int, int], Entry] = {(row, eta_row[v]): 1.0 for row, v in enumerate(copied)}
        self.matrices = {
            "Lambda": Matrix((p, m), copies | pick(block.paths, y_row, eta_row)),
            "B": Matrix((m, m), pick(block.paths, eta_row, eta_row)),
            "Nu": Matrix((p, c), on_x(y_row)),
            "Alpha": Matrix((m, c), on_x(eta_row)),
            "Psi": Matrix((m, m), pick(block.covariances, eta_row, eta_row)),
            "Theta": Matrix((p, p), pick(block.covariances, y_row, y_row)),
        }
        self.position = {v: ("Psi", row) for v, row in eta_row.items()} | {
            v: ("Theta", row) for v, row in y_row.items()
        }
        self.psi_blocks = [[eta_row[v] for v in block.indices(names)] for names in structure.psi_blocks]
        self.sizes = {"m": m, "p": p, "c": c, "h": c + len(observed) - len(copied)}
        self.index_arrays = {
            "varying": varying,
            "latent": [eta_row[variable] for variable in block.latent],
            "observed": [eta_row[variable] for variable in observed],
        }
        self.conditions = Conditions(
            reduced_form=form != "precision",
            woodbury_form=form == "woodbury",
            covariance_form=form == "covariance",
            precision_form=form == "precision",
            has_b=structure.has_b,
            triangular=structure.b_lower_triangular,
            has_loops=not structure.b_lower_triangular,
            has_alpha=bool(self.matrices["Alpha"].entries),
            has_psi_blocks=not structure.psi_diagonal,
            has_theta_blocks=not structure.theta_diagonal,
            has_observed_eta=len(observed) > len(copied),
            has_outcomes=p > 0,
            has_no_outcomes=p == 0,
            has_alpha_alone=bool(self.matrices["Alpha"].entries) and not structure.has_b,
            has_zeros=len(varying) < m,
            has_missing=structure.incomplete and not moments_only,
        )

    @cached_property
    def arguments(self) -> list[str]:
        """Those that the likelihood reads under these conditions."""
        has = self.conditions
        needs = {
            **dict.fromkeys(("Y", "R", "Lambda", "Nu"), has.has_outcomes),
            **dict.fromkeys(("W", "observed"), has.has_observed_eta),
            **dict.fromkeys(("incomplete", "patterns"), has.has_missing),
            "Psi_root": has.has_psi_blocks,
            "theta": has.has_outcomes and not has.has_theta_blocks,
            "varying": has.has_zeros,
            "latent": has.precision_form and has.has_outcomes,
        }
        return [name for name in self._taken if needs.get(name, self.present(name))]

    def present(self, matrix: str) -> bool:
        """Whether the likelihood reads this matrix; of Psi and Theta it may read the diagonal alone."""
        has = self.conditions
        needs = {
            "B": has.has_b,
            "Alpha": has.has_alpha,
            "Psi": has.has_psi_blocks,
            "Theta": has.has_theta_blocks,
        }
        return needs.get(matrix, True)

    def variances(self, matrix: str) -> list[Entry]:
        found = self.matrices[matrix]
        return [found.entries.get((row, row), 0.0) for row in range(found.shape[0])]
