"""The data of an ordinal model's own Stan program."""

import re
from dataclasses import replace

import cases
import pytest

from semsyntax.backends.stan import emit


@pytest.mark.parametrize("name", cases.ORDINAL)
def test_the_prior_alone_has_all_the_data_that_the_program_declares(name):
    plan = replace(cases.ordinal(name)._plan, prior_only=True)
    binding = emit.bind(plan.family.stan, plan)
    declarations = re.search(r"\ndata \{(.*?)\n\}", binding.source, re.DOTALL)[1]
    assert set(re.findall(r"(\w+);", re.sub("//.*", "", declarations))) <= set(binding.data)
    assert {count for key, count in binding.data.items() if re.fullmatch(r"N(_\w+)?", key)} == {0}
