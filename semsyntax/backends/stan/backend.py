"""Stan as a back end. The modules that need CmdStanPy are imported on first use, since that is slow."""

from semsyntax.backends.protocol import Backend, Programs
from semsyntax.backends.request import Draws, Request
from semsyntax.backends.stan.specialized.program import SpecializedProgram
from semsyntax.backends.stan.text import same_likelihood
from semsyntax.errors import SemError
from semsyntax.plan.parts import Plan


class Stan(Backend):
    """Samples by NUTS, with the latent variables integrated out as far as the family can."""

    name = "stan"
    title = "Stan"
    package = "cmdstanpy"
    data_file = "data.json"
    runs_edited_programs = True
    has_casewise_program = True
    uses_family_likelihood = True

    def check_installed(self) -> None:
        """Do nothing, since the toolchain is fetched when it is first needed."""

    def program(self, programs: Programs, plan: Plan, form: str | None = None, casewise: bool = False) -> str:
        return SpecializedProgram(programs.stan, plan, casewise).source

    def sample(self, programs: Programs, request: Request) -> Draws:
        import cmdstanpy

        from semsyntax.backends.stan import run as shared
        from semsyntax.backends.stan.specialized import run as specialized

        if request.settings.max_iterations is not None:
            raise SemError('max_iterations applies to backend="jags" only.')
        with cmdstanpy.disable_logging():
            sample = specialized.sample if request.settings.specialize else shared.sample
            return sample(programs.stan, request)

    def files(self, programs: Programs, request: Request, casewise: bool) -> dict[str, str]:
        from semsyntax.backends.stan.specialized import export

        return export.files(programs.stan, request, casewise)

    def keeps_likelihood(self, programs: Programs, plan: Plan, edited: str) -> bool:
        originals = (self.program(programs, plan, casewise=casewise) for casewise in (False, True))
        return any(same_likelihood(edited, original) for original in originals)


def compile_shared(programs: Programs) -> None:
    """Compile a family's shared program, unless the cache has it."""
    from semsyntax.backends.stan.build import compiled

    compiled(programs.stan.shared_source, progress=True)
