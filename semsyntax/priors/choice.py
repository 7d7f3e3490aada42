"""Which prior each parameter gets: its own prior(), else its class's, else the default."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from semsyntax.errors import SemError, listing, suggestion
from semsyntax.priors.defaults import UNIFORM_CORRELATION, Scales, default_prior
from semsyntax.priors.prior import Prior, read_prior
from semsyntax.table.rows import KINDS, Row

type PriorOption = str | Mapping[str, str] | None

_BLAVAAN = {
    "loading": Prior("normal", (0.0, 10.0)),
    "regression": Prior("normal", (0.0, 10.0)),
    "variance": Prior("gamma", (1.0, 0.5), "sd"),
    "covariance": UNIFORM_CORRELATION,
    "intercept": Prior("normal", (0.0, 32.0)),
}
_BLAVAAN_LATENT_INTERCEPT = Prior("normal", (0.0, 10.0))


@dataclass(frozen=True)
class PriorChoice:
    blavaan: bool
    by_class: Mapping[str, Prior]

    @classmethod
    def from_option(cls, option: PriorOption) -> "PriorChoice":
        if option is None or option == "blavaan":
            return cls(option is not None, {})
        if not isinstance(option, Mapping):
            raise SemError(f"priors must be None, 'blavaan' or a dict by parameter class, not {option!r}.")
        for kind, text in option.items():
            if kind not in KINDS:
                hint = suggestion(str(kind), KINDS) or f" The classes are {listing(KINDS)}."
                raise SemError(f"priors has no class {kind!r}.{hint}")
            if not isinstance(text, str):
                raise SemError(f"priors[{kind!r}] must be a string such as 'normal(0, 1)', not {text!r}.")
        return cls(False, {kind: read_prior(text, kind) for kind, text in option.items()})

    def choose(
        self, rows: Sequence[Row], latent: Collection[str], scales: Scales | None
    ) -> tuple[Prior, str]:
        """The prior of the parameter that these rows share, and its source."""
        kind = rows[0].kind
        if written := _written_prior(rows):
            return written, "user"
        if kind in self.by_class:
            return self.by_class[kind], "user"
        if self.blavaan:
            latent_intercept = kind == "intercept" and rows[0].lhs in latent
            return (_BLAVAAN_LATENT_INTERCEPT if latent_intercept else _BLAVAAN[kind]), "blavaan"
        return default_prior(rows, scales), "default"


def _written_prior(rows: Sequence[Row]) -> Prior | None:
    found = None
    for row in rows:
        if not row.prior:
            continue
        try:
            prior = read_prior(row.prior, rows[0].kind)
        except SemError as error:
            raise row.error(str(error)) from None
        if found not in (None, prior):
            raise row.error(f"'{row.term}' is tied to a parameter that has another prior, {found}.")
        found = prior
    return found
