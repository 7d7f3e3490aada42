"""Keeps this tier free of CmdStan, a compiler and JAGS: a test that reaches for one of them fails."""

import sys

import pytest

from semsyntax.backends.jags import chains
from semsyntax.backends.stan import build, toolchain


def refuse(*_, **__):
    pytest.fail("A unit test may not sample or use the toolchain. Move it to another tier.")


# By module, so that it also covers the fixtures that a module's tests share.
@pytest.fixture(autouse=True, scope="module")
def no_toolchain():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(toolchain, "find_toolchain", refuse)
        patch.setattr(build, "find_toolchain", refuse)  # which every run of Stan calls
        patch.setattr(chains, "open_chains", refuse)
        patch.setitem(sys.modules, "pyjags", None)  # as on a machine without it
        yield
