"""The analyzer: which matrix each variable belongs to, their shapes, and the shortcuts that follow."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from semsyntax.errors import SemError, listing
from semsyntax.frontend.analysis.graph import causal_order, connected_sets
from semsyntax.frontend.table.roles import Names, Roles
from semsyntax.frontend.table.rows import Row

type Form = Literal["covariance", "woodbury", "precision"]


@dataclass(frozen=True, repr=False)
class Structure:
    """The matrix form of one block:  η = α + B η + ζ,  y = ν + Λ η + ε,  with Cov ζ = Ψ and Cov ε = Θ.

    η holds the `structural` variables: the latent ones, and the observed ones that predict, that
    are outcomes but not indicators, or that covary with either. y holds the other observed ones,
    the `indicators`. Fixed `covariates` are conditioned on, so they belong to neither.
    """

    covariates: Names
    structural: Names
    indicators: Names
    latent: Names
    has_b: bool  # whether any path joins two structural variables
    loops: tuple[Names, ...]  # the sets of variables with feedback among them
    psi_blocks: tuple[Names, ...]  # the sets of structural variables whose residuals covary
    theta_blocks: tuple[Names, ...]  # the sets of indicators whose residuals covary
    zero_variances: Names  # the variables whose residual variance is fixed at zero
    dropped_covariances: Names  # the default covariances that such a zero variance rules out
    incomplete: bool  # whether any values are missing
    level: int
    split: Names  # the observed variables that are on both of two levels; empty if there is one

    @property
    def variables(self) -> Names:
        """All variables of the block: the covariates, then the structural ones, then the indicators."""
        return self.covariates + self.structural + self.indicators

    @property
    def observed(self) -> Names:
        """The observed variables, in the order of `variables`."""
        return tuple(name for name in self.variables if name not in self.latent)

    @property
    def b_lower_triangular(self) -> bool:
        """Whether some order of the variables makes B lower triangular; `structural` is in that order."""
        return not self.loops

    @property
    def psi_diagonal(self) -> bool:
        """Whether no residuals of structural variables covary."""
        return not self.psi_blocks

    @property
    def theta_diagonal(self) -> bool:
        """Whether no residuals of indicators covary."""
        return not self.theta_blocks

    @property
    def forms(self) -> tuple[Form, ...]:
        """The algebraic forms of the implied moments that are exact for this model, fastest first."""
        zero = set(self.zero_variances)
        if self.theta_blocks or zero.intersection(self.indicators) or zero.issuperset(self.structural):
            return ("covariance",)
        forms: list[Form] = []
        if self.structural == self.latent:
            forms.append("woodbury")
        if not zero and not self.incomplete:
            forms.append("precision")
        return (*forms, "covariance")

    def matrix_shortcuts(self, form: Form) -> list[str]:
        """Say in words what the shapes of B and Ψ save under this algebraic form."""
        shortcuts = []
        if self.has_b and self.b_lower_triangular:
            if form == "precision":
                shortcuts.append("B is triangular: det(I − B) = 1.")
            else:
                shortcuts.append("B is triangular: forward substitution in place of a general solve.")
        if self.structural and self.psi_diagonal:
            shortcuts.append("Ψ is factored element by element.")
        elif self.structural and self.psi_blocks != (self.structural,):
            shortcuts.append("Ψ is factored block by block.")
        return shortcuts

    def __repr__(self) -> str:
        return self.describe()

    def describe(self, shortcuts: Sequence[str] = ()) -> str:
        """Say in words what the analyzer found, and list any shortcuts after it."""
        if self.loops:
            lines = [
                f"B is not triangular in any order: there is feedback among {_sets_in_words(self.loops)}."
            ]
        elif self.has_b:
            lines = [f"B is lower triangular in the order {', '.join(self.structural)}."]
        else:
            lines = ["B is zero, and so lower triangular."]
        for matrix, blocks in (("Ψ", self.psi_blocks), ("Θ", self.theta_blocks)):
            lines.append(
                f"{matrix} has the blocks {_sets_in_words(blocks)}." if blocks else f"{matrix} is diagonal."
            )
        if self.zero_variances:
            lines.append(f"The residual variance is exactly zero for {listing(self.zero_variances, 30)}.")
        if self.dropped_covariances:
            lines.append(f"That also fixes {listing(self.dropped_covariances, 30)} at zero.")
        if self.covariates:
            lines.append(f"The model is conditional on {listing(self.covariates, 30)}.")
        if shortcuts:
            lines += ["Shortcuts:", *(f"  {shortcut}" for shortcut in shortcuts)]
        return "\n".join(lines)


@dataclass(frozen=True, repr=False)
class ModelStructure:
    """What the analyzer found, over all groups and levels. `blocks` has each one's structure."""

    blocks: tuple[Structure, ...]
    groups: tuple[str, ...]
    likelihood: str  # the name of the method that computes it, in the first group
    descriptions: tuple[str, ...]  # by group, the findings and the shortcuts in words

    @property
    def b_lower_triangular(self) -> bool:
        """Whether the model is recursive, so that B can be made lower triangular in every block."""
        return not self.loops

    @property
    def psi_diagonal(self) -> bool:
        """Whether Ψ is diagonal in every block."""
        return not self.psi_blocks

    @property
    def theta_diagonal(self) -> bool:
        """Whether Θ is diagonal in every block."""
        return not self.theta_blocks

    @property
    def loops(self) -> tuple[Names, ...]:
        """The sets of variables with feedback among them, in any block."""
        return _distinct(block.loops for block in self.blocks)

    @property
    def psi_blocks(self) -> tuple[Names, ...]:
        """The sets of structural variables whose residuals covary, in any block."""
        return _distinct(block.psi_blocks for block in self.blocks)

    @property
    def theta_blocks(self) -> tuple[Names, ...]:
        """The sets of indicators whose residuals covary, in any block."""
        return _distinct(block.theta_blocks for block in self.blocks)

    @property
    def zero_variances(self) -> Names:
        """The variables whose residual variance is fixed at zero in any block."""
        return _distinct(block.zero_variances for block in self.blocks)

    def __repr__(self) -> str:
        texts = self.descriptions
        if len(set(texts)) == 1:
            return f"In every group:\n{texts[0]}" if len(texts) > 1 else texts[0]
        return "\n\n".join(
            f"In group {label}:\n{text}" for label, text in zip(self.groups, texts, strict=True)
        )


def analyze(
    working: Sequence[Row], roles: Roles, dropped: Names, incomplete: bool, split: Names
) -> Structure:
    """Find the structure of one block from the rows that its likelihood uses.

    `dropped`, `incomplete` and `split` are only recorded; see the fields of Structure.
    """
    rows = [row for row in working if not row.is_filled_later]
    conditioned_on = {row.lhs for row in working if row.is_filled_later and row.kind == "variance"}
    covariates = tuple(name for name in roles.covariates if name in conditioned_on)
    modelled = [name for name in roles.latent + roles.observed if name not in covariates]
    if len(modelled) == len(roles.latent):
        raise SemError("The model has no observed outcome or indicator.")
    zero_variances = {row.lhs for row in rows if row.kind == "variance" and row.is_zero}
    covariances = [(row.lhs, row.rhs) for row in rows if row.kind == "covariance" and not row.is_zero]
    paths = [row for row in rows if row.is_path and not row.is_zero and row.source not in covariates]

    # The variables in η; see Structure. Whatever covaries with one of them joins it, so Cov(ζ, ε) is zero.
    in_eta = {*roles.latent, *(row.source for row in paths)}
    in_eta |= {row.lhs for row in rows if row.op == "~" and row.lhs not in roles.indicators}
    in_eta |= {name for name in roles.covariates if name not in covariates}
    for covarying in connected_sets(modelled, covariances):
        if in_eta.intersection(covarying):
            in_eta.update(covarying)

    arrows = [(row.source, row.target) for row in paths if row.target in in_eta]
    structural, loops = causal_order([name for name in modelled if name in in_eta], arrows)
    indicators = tuple(name for name in modelled if name not in in_eta)
    blocks = connected_sets(structural + indicators, covariances)
    return Structure(
        covariates=covariates,
        structural=structural,
        indicators=indicators,
        latent=tuple(name for name in structural if name in roles.latent),
        has_b=bool(arrows),
        loops=loops,
        psi_blocks=tuple(block for block in blocks if block[0] in in_eta),
        theta_blocks=tuple(block for block in blocks if block[0] not in in_eta),
        zero_variances=tuple(name for name in structural + indicators if name in zero_variances),
        dropped_covariances=dropped,
        incomplete=incomplete,
        level=working[0].level,
        split=split,
    )


def _distinct[Item](sequences: Iterable[Sequence[Item]]) -> tuple[Item, ...]:
    """Concatenate the sequences, keeping only the first of equal items."""
    return tuple(dict.fromkeys(item for sequence in sequences for item in sequence))


def _sets_in_words(sets: Sequence[Names]) -> str:
    return listing(["{" + ", ".join(members) + "}" for members in sets], 30)
