"""Which prior each parameter gets: its own prior(), else its class's, else the default."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from semsyntax.errors import SemError, listing, suggestion
from semsyntax.frontend.priors.defaults import UNIFORM_CORRELATION, PriorWidths, default_prior, rounded
from semsyntax.frontend.priors.prior import CORRELATION, DIFFERENCE, Prior
from semsyntax.frontend.priors.reading import read_prior
from semsyntax.frontend.table.rows import KINDS, Row

type PriorOption = str | Mapping[str, str] | None
# A kind of parameter, and whether its variable is latent; None covers both.
type ParameterClass = tuple[str, bool | None]

_BLAVAAN: dict[ParameterClass, Prior] = {
    ("loading", None): Prior("normal", (0.0, 10.0)),
    ("weight", None): Prior("normal", (0.0, 10.0)),
    ("regression", None): Prior("normal", (0.0, 10.0)),
    ("variance", None): Prior("gamma", (1.0, 0.5), "sd"),
    ("threshold", None): Prior("normal", (0.0, 1.5)),
    ("covariance", None): UNIFORM_CORRELATION,
    ("intercept", False): Prior("normal", (0.0, 32.0)),
    ("intercept", True): Prior("normal", (0.0, 10.0)),
}
_CLASSES: dict[str, ParameterClass] = {
    **{kind: (kind, None) for kind in KINDS},
    # The names in blavaan's dpriors()
    "lambda": ("loading", None),
    "beta": ("regression", None),
    "tau": ("threshold", None),
    "rho": ("covariance", None),
    "nu": ("intercept", False),
    "alpha": ("intercept", True),
    **dict.fromkeys(("theta", "itheta"), ("variance", False)),
    **dict.fromkeys(("psi", "ipsi"), ("variance", True)),
}


@dataclass(frozen=True)
class PriorChoice:
    """The priors that the option `priors` sets for whole classes of parameters."""

    by_class: Mapping[ParameterClass, Prior]
    source: str  # where the priors by class come from: "blavaan" or "user"
    option: PriorOption  # the option as it was given, kept for saving

    @classmethod
    def from_option(cls, option: PriorOption) -> PriorChoice:
        """Check and read the option `priors`: None, 'blavaan', or a prior's text by class."""
        if option is None or option == "blavaan":
            return cls({} if option is None else _BLAVAAN, "blavaan", option)
        if not isinstance(option, Mapping):
            raise SemError(f"priors must be None, 'blavaan' or a dict by parameter class, not {option!r}.")
        by_class = {}
        for name, text in option.items():
            if name not in _CLASSES:
                hint = suggestion(str(name), _CLASSES) or f" The classes are {listing(KINDS)}."
                raise SemError(f"priors has no class {name!r}.{hint}")
            if not isinstance(text, str):
                raise SemError(f"priors[{name!r}] must be a string such as 'normal(0, 1)', not {text!r}.")
            if _CLASSES[name] in by_class:
                raise SemError(f"priors gives the class of {name!r} twice, under two names.")
            by_class[_CLASSES[name]] = read_prior(text, _CLASSES[name][0])
        return cls(by_class, "user", dict(option))

    def choose(
        self, rows: Sequence[Row], latent: Collection[str], scales: Sequence[PriorWidths]
    ) -> tuple[Prior, str]:
        """Return the prior of the parameter that these rows share, and its source.

        `scales` has one entry for each block, and is empty without data.
        """
        lead = rows[0]
        if lead.small_sd:
            source = "wiggle" if lead.near else "small variance"
            return _small_variance_prior(rows, lead.small_sd, scales), source
        if written := _written_prior(rows):
            return written, "user"
        if class_prior := self._class_prior(lead, latent):
            return class_prior, self.source
        return default_prior(rows, scales), "default"

    def follows_units(self, rows: Sequence[Row], latent: Collection[str]) -> bool:
        """Say whether the prior is one of ours, made from the data's units, and not numbers of the user's."""
        if rows[0].small_sd:
            return not rows[0].near
        return not any(row.prior for row in rows) and not self._class_prior(rows[0], latent)

    def _class_prior(self, row: Row, latent: Collection[str]) -> Prior | None:
        """Return the prior that is set for a row's class, if there is one."""
        if row.exo:  # the moments of covariates are not the user's parameters, and are not meant by a class
            return None
        return self.by_class.get((row.kind, row.lhs in latent)) or self.by_class.get((row.kind, None))


def _small_variance_prior(rows: Sequence[Row], sd: float, scales: Sequence[PriorWidths]) -> Prior:
    """Return a narrow normal prior on a difference under `wiggle`, a correlation or a cross-loading."""
    if rows[0].near:
        return Prior("normal", (0.0, sd), DIFFERENCE)
    if rows[0].kind == "covariance":
        return Prior("normal", (0.0, sd), CORRELATION)
    unit = max(scales[row.block - 1].standardizing_unit(row) for row in rows) if scales else math.nan
    return Prior("normal", (0.0, rounded(sd * unit)))


def _written_prior(rows: Sequence[Row]) -> Prior | None:
    """Return the prior that prior() puts on any of these tied rows, which must agree on it."""
    shared = None
    for row in rows:
        if not row.prior:
            continue
        try:
            prior = read_prior(row.prior, rows[0].kind)
        except SemError as error:
            raise row.error(str(error)) from None
        if shared not in (None, prior):
            raise row.error(f"'{row.term}' is tied to a parameter that has another prior, {shared}.")
        shared = prior
    return shared
