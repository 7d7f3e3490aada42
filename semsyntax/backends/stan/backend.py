"""Stan as a back end. The modules that need CmdStanPy are imported on first use, since that is slow."""

from semsyntax.backends.protocol import Backend, Programs
from semsyntax.backends.request import Draws, Request
from semsyntax.backends.stan import emit
from semsyntax.backends.stan.text import same_likelihood
from semsyntax.plan.parts import Plan


class Stan(Backend):
    """Samples by NUTS, with the latent variables integrated out as far as the family can."""

    name = "stan"
    title = "Stan"
    package = "cmdstanpy"
    runs_edited_programs = True
    uses_family_likelihood = True

    def check_installed(self) -> None:
        """Do nothing, since the toolchain is fetched when it is first needed."""

    def program(self, programs: Programs, plan: Plan, form: str | None = None) -> str:
        return emit.program(programs.stan, plan)

    def sample(self, programs: Programs, request: Request) -> Draws:
        from semsyntax.backends.stan import run

        return run.sample(programs.stan, request)

    def files(self, programs: Programs, request: Request) -> dict[str, str]:
        from semsyntax.backends.stan import export

        return export.files(programs.stan, request)

    def keeps_likelihood(self, programs: Programs, plan: Plan, edited: str) -> bool:
        return same_likelihood(edited, self.program(programs, plan))


def compile_shared(programs: Programs) -> None:
    """Compile a family's shared program, unless the cache has it."""
    from semsyntax.backends.stan.build import compiled

    compiled(programs.stan.shared_source, progress=True)
