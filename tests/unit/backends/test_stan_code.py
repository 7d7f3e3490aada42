"""A model's own Stan program is short at the top, and has nothing that it does not use."""

import re
from collections import Counter
from dataclasses import replace

import cases
import pytest

from semsyntax.backends.stan.specialized.program import SpecializedProgram
from semsyntax.backends.stan.text import data_names, without_comments

MODELS = [(cases.small, name) for name in cases.SMALL]
MODELS += [(cases.ordinal, name) for name in cases.ORDINAL]
MODELS += [(cases.two_level, name) for name in cases.TWO_LEVEL]


@pytest.mark.parametrize(("make", "name"), MODELS)
def test_the_prior_alone_has_all_the_data_that_the_program_declares(make, name):
    plan = replace(make(name)._plan, prior_only=True)
    program = SpecializedProgram(plan.family.stan, plan)
    assert data_names(program.source) == set(program.data()) and program.data()["prior_only"] == 1


def test_a_factor_analysis_comes_to_its_data_soon():
    code = cases.example("cfa").code("stan")
    assert code.splitlines().index("data {") <= 35
    assert "cholesky_factor_corr[3]" in code and "multi_normal" in code


@pytest.mark.parametrize("casewise", [False, True])
@pytest.mark.parametrize(("make", "name"), MODELS)
def test_all_that_is_declared_is_used_and_has_data(make, name, casewise):
    plan = make(name)._plan
    program = SpecializedProgram(plan.family.stan, plan, casewise)
    assert data_names(program.source) == set(program.data())
    code = without_comments(program.source)
    declarations = re.findall(
        r"(?:real|int|\]|>) (\w+)(?: =|;|\()", code.partition("generated quantities")[0]
    )
    # These are there to be read: the parameters, and the table's other rows.
    reported = {*program.stated, *re.findall(r"real ((?:var|cov|intercept|load|slope)_\w+) =", code)}
    uses = Counter(re.findall(r"\w+", code))
    unused = [name for name in declarations if uses[name] < 2 and name not in reported]
    assert declarations and not unused
