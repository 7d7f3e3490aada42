"""JAGS as a back end."""

from semsyntax.backends.jags import export, run
from semsyntax.backends.jags.availability import check_pyjags
from semsyntax.backends.jags.emit import OverparameterizedProgram
from semsyntax.backends.protocol import Backend, Programs
from semsyntax.backends.request import Draws, Request
from semsyntax.plan.parts import Plan


class Jags(Backend):
    """Samples by Gibbs, with a node for every latent variable unless the family has a marginal form."""

    name = "jags"
    title = "JAGS"
    package = "pyjags"
    data_file = "data.R"
    forms = ("overparameterized", "marginal")
    uses_family_likelihood = False

    def check_installed(self) -> None:
        check_pyjags()

    def program(self, programs: Programs, plan: Plan, form: str | None = None, casewise: bool = False) -> str:
        if form == "marginal":
            return programs.jags.marginal_program(plan, is_printed=True).source
        return OverparameterizedProgram(programs.jags, plan).source

    def sample(self, programs: Programs, request: Request) -> Draws:
        return run.sample(programs.jags, request)

    def files(self, programs: Programs, request: Request, casewise: bool) -> dict[str, str]:
        return export.files(programs.jags, request)
