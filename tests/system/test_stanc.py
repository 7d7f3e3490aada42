"""Stan's compiler accepts every program without a warning."""

import subprocess

import cases
import pytest

import semsyntax as ss
from semsyntax.backends.stan.toolchain import find_toolchain
from semsyntax.families.normal.stan import shared as shared_continuous
from semsyntax.families.ordinal.stan import shared as shared_ordinal


def stanc(source, folder):
    (folder / "model.stan").write_text(source, encoding="utf-8")
    command = [find_toolchain(progress=False).cmdstan / "bin" / "stanc", folder / "model.stan"]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("name", cases.SMALL)
def test_code_passes_stanc_with_and_without_data(name, tmp_path):
    assert stanc(cases.small(name).code("stan"), tmp_path) == (0, "")
    assert stanc(cases.small(name, None).code("stan"), tmp_path) == (0, "")


@pytest.mark.parametrize("name", cases.ORDINAL)
def test_ordinal_code_passes_stanc_with_and_without_data(name, tmp_path):
    assert stanc(cases.ordinal(name).code("stan"), tmp_path) == (0, "")
    assert stanc(cases.ordinal(name, None).code("stan"), tmp_path) == (0, "")


@pytest.mark.parametrize("name", cases.TWO_LEVEL)
def test_two_level_code_passes_stanc_with_and_without_data(name, tmp_path):
    assert stanc(cases.two_level(name).code("stan"), tmp_path) == (0, "")
    assert stanc(cases.two_level(name, None).code("stan"), tmp_path) == (0, "")


def test_names_that_stan_owns_pass_stanc(tmp_path):
    text = "größe =~ x.1 + in*x_1 + target*data + T*x_lupdf\n数据 ~ lambda*größe + N + _a__\nreal ~ β"
    assert stanc(ss.Model(text).code("stan"), tmp_path) == (0, "")


def test_shared_program_passes_stanc(tmp_path):
    assert stanc(shared_continuous.source(), tmp_path) == (0, "")
    assert stanc(shared_ordinal.source(), tmp_path) == (0, "")
