"""Stan's compiler accepts every program without a warning."""

import subprocess

import cases
import pytest

import semsyntax as ss
from semsyntax.backends.stan.text import KEYWORDS, words_in
from semsyntax.backends.stan.toolchain import find_toolchain
from semsyntax.families.normal.stan import shared as shared_continuous
from semsyntax.families.ordinal.stan import shared as shared_ordinal


def stanc(source, folder):
    (folder / "model.stan").write_text(source, encoding="utf-8")
    command = [find_toolchain(progress=False).cmdstan / "bin" / "stanc", folder / "model.stan"]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def assert_passes(make, name, folder):
    for source in (
        make(name).code("stan"),
        make(name, None).code("stan"),
        make(name).code("stan", casewise=True),
    ):
        assert stanc(source, folder) == (0, "")


@pytest.mark.parametrize("name", cases.SMALL)
def test_code_passes_stanc_with_and_without_data(name, tmp_path):
    assert_passes(cases.small, name, tmp_path)


@pytest.mark.parametrize("name", cases.ORDINAL)
def test_ordinal_code_passes_stanc_with_and_without_data(name, tmp_path):
    assert_passes(cases.ordinal, name, tmp_path)


@pytest.mark.parametrize("name", cases.TWO_LEVEL)
def test_two_level_code_passes_stanc_with_and_without_data(name, tmp_path):
    assert_passes(cases.two_level, name, tmp_path)


def test_names_that_stan_owns_pass_stanc(tmp_path):
    text = "größe =~ x.1 + in*x_1 + target*data + T*x_lupdf\n数据 ~ lambda*größe + N + _a__\nreal ~ β"
    assert stanc(ss.Model(text).code("stan"), tmp_path) == (0, "")


@pytest.mark.parametrize("casewise", [False, True])
@pytest.mark.parametrize("family", ["continuous", "ordinal", "two_level"])
def test_any_word_of_a_program_can_name_a_defined_parameter(family, casewise, tmp_path):
    text = "f =~ u1 + k*u2 + u3 + u4\nf ~ x\nu1 ~~ u2\nu2 ~~ u3\n"
    options = {"std_lv": True, "data": cases.with_gaps(cases.clustered(), ["u2"])}
    if family == "ordinal":
        options |= {"data": cases.categorized(options["data"], {"u1": 3}), "ordered": ["u1"]}
    if family == "two_level":
        text, options = f"level: 1\n{text}level: 2\nu1 ~ p\n", options | {"cluster": "school"}
    words = words_in(ss.Model(text, **options).code("stan", casewise=casewise)) | KEYWORDS
    names = sorted(word for word in words if word[0].isalpha() and word != "k")
    model = ss.Model(text + "".join(f"{name} := exp(k)\n" for name in names), **options)
    assert stanc(model.code("stan", casewise=casewise), tmp_path) == (0, "")


def test_shared_program_passes_stanc(tmp_path):
    assert stanc(shared_continuous.source(), tmp_path) == (0, "")
    assert stanc(shared_ordinal.source(), tmp_path) == (0, "")
