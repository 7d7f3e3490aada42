"""The analyzer: which matrix each variable belongs to, their shapes, and the shortcuts that follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from semsyntax.analysis.graph import Names, causal_order, connected_sets
from semsyntax.errors import SemError, listing
from semsyntax.table.rows import ParameterTable, Row

type Form = Literal["covariance", "woodbury", "precision"]


@dataclass(frozen=True, repr=False)
class Structure:
    """The model as  η = α + B η + ζ,  y = ν + Λ η + ε,  with Cov ζ = Ψ and Cov ε = Θ.

    η holds the `structural` variables: the latent ones, and the observed ones that predict, that
    are outcomes but not indicators, or that covary with either. y holds the other observed ones,
    the `indicators`. Fixed `covariates` are conditioned on, so they belong to neither.
    """

    covariates: Names
    structural: Names
    indicators: Names
    latent: Names
    has_b: bool
    loops: tuple[Names, ...]
    psi_blocks: tuple[Names, ...]
    theta_blocks: tuple[Names, ...]
    zero_variances: Names
    dropped_covariances: Names  # added by default, but of a variable with zero variance

    @property
    def variables(self) -> Names:
        return self.covariates + self.structural + self.indicators

    @property
    def observed(self) -> Names:
        return tuple(name for name in self.variables if name not in self.latent)

    @property
    def b_lower_triangular(self) -> bool:
        """True when some order of the variables makes B so; `structural` is in that order."""
        return not self.loops

    @property
    def psi_diagonal(self) -> bool:
        return not self.psi_blocks

    @property
    def theta_diagonal(self) -> bool:
        return not self.theta_blocks

    @property
    def forms(self) -> tuple[Form, ...]:
        """The forms of the likelihood that are exact for this model, fastest first."""
        zero = set(self.zero_variances)
        if self.theta_blocks or zero.intersection(self.indicators) or zero.issuperset(self.structural):
            return ("covariance",)
        woodbury: tuple[Form, ...] = ("woodbury",) if self.structural == self.latent else ()
        precision: tuple[Form, ...] = () if zero else ("precision",)
        return (*woodbury, *precision, "covariance")

    @property
    def shortcuts(self) -> tuple[str, ...]:
        form = self.forms[0]
        found = []
        if self.has_b and self.b_lower_triangular:
            use = (
                "det(I − B) = 1"
                if form == "precision"
                else "forward substitution in place of a general solve"
            )
            found.append(f"B is triangular: {use}.")
        if self.structural and self.psi_diagonal:
            found.append("Ψ is factored element by element.")
        elif self.structural and self.psi_blocks != (self.structural,):
            found.append("Ψ is factored block by block.")
        if form == "precision":
            found.append("The precision of η is (I − B)ᵀ Ψ⁻¹ (I − B), so I − B is never inverted.")
        if form == "covariance":
            return (*found, "The likelihood factors the implied covariance matrix once.")
        if not self.latent:
            return (*found, "There are no latent variables to integrate out, so nothing else is factored.")
        size, full = len(self.latent) - len(self.zero_variances), len(self.observed) - len(self.covariates)
        return (*found, f"Woodbury identity: a {size} × {size} matrix is factored, not the {full} × {full}.")

    def __repr__(self) -> str:
        if self.loops:
            lines = [f"B is not triangular in any order: there is feedback among {_sets(self.loops)}."]
        elif self.has_b:
            lines = [f"B is lower triangular in the order {', '.join(self.structural)}."]
        else:
            lines = ["B is zero, and so lower triangular."]
        for matrix, blocks in (("Ψ", self.psi_blocks), ("Θ", self.theta_blocks)):
            lines.append(f"{matrix} has the blocks {_sets(blocks)}." if blocks else f"{matrix} is diagonal.")
        if self.zero_variances:
            lines.append(f"The residual variance is exactly zero for {listing(self.zero_variances, 30)}.")
        if self.dropped_covariances:
            lines.append(f"That also fixes {listing(self.dropped_covariances, 30)} at zero.")
        if self.covariates:
            lines.append(f"The model is conditional on {listing(self.covariates, 30)}.")
        return "\n".join([*lines, "Shortcuts:", *(f"  {shortcut}" for shortcut in self.shortcuts)])


def analyze(table: ParameterTable) -> Structure:
    roles = table.roles
    rows = [row for row in table.rows if not row.exo]
    covariates = roles.covariates if len(rows) < len(table.rows) else ()
    modelled = [name for name in roles.latent + roles.observed if name not in covariates]
    if len(modelled) == len(roles.latent):
        raise SemError("The model has no observed outcome or indicator.")
    zero = _zero_variances(rows)
    covariances, dropped = _covariances(rows, zero)
    paths = [row for row in rows if row.is_path and not row.is_zero and row.source not in covariates]

    inner = {*roles.latent, *(row.source for row in paths)}
    inner |= {row.lhs for row in rows if row.op == "~" and row.lhs not in roles.indicators}
    inner |= {name for name in roles.covariates if name not in covariates}
    edges = [(row.lhs, row.rhs) for row in covariances]
    inner |= {
        name for block in connected_sets(modelled, edges) if inner.intersection(block) for name in block
    }
    arrows = [(row.source, row.target) for row in paths if row.target in inner]
    structural, loops = causal_order([name for name in modelled if name in inner], arrows)
    indicators = tuple(name for name in modelled if name not in inner)
    blocks = connected_sets(structural + indicators, edges)
    return Structure(
        covariates=covariates,
        structural=structural,
        indicators=indicators,
        latent=tuple(name for name in structural if name in roles.latent),
        has_b=bool(arrows),
        loops=loops,
        psi_blocks=tuple(block for block in blocks if block[0] in inner),
        theta_blocks=tuple(block for block in blocks if block[0] not in inner),
        zero_variances=tuple(name for name in structural + indicators if name in zero),
        dropped_covariances=tuple(row.term for row in dropped),
    )


def _zero_variances(rows: Sequence[Row]) -> set[str]:
    variances = [row for row in rows if row.kind == "variance"]
    for row in variances:
        if row.value is not None and row.value < 0:
            raise row.error(f"The variance of '{row.lhs}' cannot be negative.")
    return {row.lhs for row in variances if row.is_zero}


def _covariances(rows: Sequence[Row], zero: set[str]) -> tuple[list[Row], list[Row]]:
    """The covariances that can differ from zero, and the automatic ones that a zero variance rules out."""
    kept, dropped = list[Row](), list[Row]()
    for row in rows:
        if row.kind != "covariance" or row.is_zero:
            continue
        constant = [name for name in (row.lhs, row.rhs) if name in zero]
        if constant and (row.place or row.tie or row.value):
            raise row.error(
                f"'{row.term}' is impossible, because the residual variance of '{constant[0]}' is 0."
            )
        (dropped if constant else kept).append(row)
    return kept, dropped


def _sets(sets: Sequence[Names]) -> str:
    return listing(["{" + ", ".join(members) + "}" for members in sets], 30)
