"""What a back end can do, and what it needs of a model family."""

from abc import ABC, abstractmethod
from typing import ClassVar, Protocol

from semsyntax.backends.jags.family import JagsFamily
from semsyntax.backends.request import Draws, Request
from semsyntax.backends.stan.family import StanFamily
from semsyntax.plan.parts import Plan


class Programs(Protocol):
    """A family's share in the programs of each back end."""

    @property
    def stan(self) -> StanFamily:
        """How the family's likelihood is written in Stan."""

    @property
    def jags(self) -> JagsFamily:
        """How the family's equations are written in JAGS."""


class Backend(ABC):
    """A sampler, and the language in which it takes a model."""

    name: ClassVar[str]  # as users give it
    title: ClassVar[str]  # as summaries print it
    package: ClassVar[str]  # the Python package that runs it, whose version a fit records
    data_file: ClassVar[str]  # the name of the file in which an export has the data
    forms: ClassVar[tuple[str, ...]] = ()  # the forms that its program can take, where there is a choice
    runs_edited_programs: ClassVar[bool] = False
    has_casewise_program: ClassVar[bool] = False  # whether it can write `log_lik`, unit by unit
    # True if a default fit evaluates the likelihood by the family's method. A specialized program does not.
    uses_family_likelihood: ClassVar[bool]

    @abstractmethod
    def check_installed(self) -> None:
        """Raise an error of one line, with what to do, if the back end cannot run here."""

    @abstractmethod
    def program(self, programs: Programs, plan: Plan, form: str | None = None, casewise: bool = False) -> str:
        """Return a plan's specialized program. This needs no toolchain, and loads no sampler."""

    @abstractmethod
    def sample(self, programs: Programs, request: Request) -> Draws:
        """Run the chains until the diagnostics pass, or until trying harder is of no use."""

    @abstractmethod
    def files(self, programs: Programs, request: Request, casewise: bool) -> dict[str, str]:
        """Return, by name, the files with which the sampler runs the model without semsyntax."""

    def keeps_likelihood(self, programs: Programs, plan: Plan, edited: str) -> bool:
        """Say whether an edited program differs from the specialized one in nothing but its priors."""
        return False
