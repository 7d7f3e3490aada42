"""Any text gives a model or a SemError, in little time and memory, and never becomes code."""

import random
import re
import resource
import subprocess
import sys

import pyjags
import pytest
from test_stanc import stanc

import semsyntax as ss

MODEL = "f =~ a + k * b + c ( j , 1 ) * e ; g ~ h * f + 1 ; d := k ^ 2 ; h > d ; j == 1 - k"
FUZZED = {
    "model": (
        MODEL,
        "{}",
        '=~ ~ ~~ <~ := == < > | : + * / 1 0 - ( ) NA start c lower exp group " , ^ a b f g k \n',
    ),
    "prior": (
        "normal ( 1 , 2 * 3 ) T ( 0 , 9 ) [ sd ]",
        'y ~ x\ny ~~ prior("{}")*y',
        "gamma dnorm beta uniform lkj cauchy lognormal var prec T ( ) [ ] , - 0 1 1e308 1e-320 / ^ sqrt } #",
    ),
    "expression": (
        "exp ( p ) * ( q - 2 ) / r ^ 2 == s + 1",
        "y ~ p*a + q*b + r*c + s*d\n{}",
        "p q r s log sqrt abs tanh min max pnorm ( ) , + - * / ^ 0 1 0.5 1e308 < > == := -",
    ),
}


@pytest.mark.parametrize("part", FUZZED)
def test_any_text_gives_valid_code_or_a_sem_error(part, tmp_path, seed=0, count=1500, checked=60):
    rng, (valid, frame, words) = random.Random(seed), FUZZED[part]
    programs = {}
    for _ in range(count):
        tokens = valid.split()
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(tokens))
            noise = chr(rng.choice([rng.randrange(128), rng.randrange(0x3000)]))
            tokens[at : at + rng.randint(0, 1)] = [rng.choice([*words.split(" "), "", noise])]
        try:
            model = ss.Model(text := frame.format(" ".join(tokens)), groups=[1, 2])
            programs[model.code("stan")] = text
            for form in "overparameterized", "marginal":
                assert pyjags.check_model(model.code("jags", form)), text
        except ss.SemError:
            pass
    assert len(programs) > 10
    for code, text in list(programs.items())[:checked]:
        status, output = stanc(code, tmp_path)
        assert status == 0, (text, output)


def names(letter, count):
    return " + ".join(f"{letter}{k}" for k in range(count))


PAST_LIMITS = {
    "characters": lambda: "y ~ x\n" * 200_000,
    "variables": lambda: f"f =~ {names('y', 600)}",
    "terms": lambda: f"{names('y', 3000)} ~ {names('x', 3000)}",
    "many lines": lambda: "\n".join(f"y{k % 250}~x{k // 250}" for k in range(60_000)),
    "one long line": lambda: f"f =~ {names('y', 100_000)}",
    "parameters": lambda: f"{names('y', 100)} ~ {names('x', 60)}",
    "outcomes": lambda: f"{names('y', 499)} ~ x",
    "groups": lambda: "".join(f"group: {k}\ny ~ x\n" for k in range(600)),
    "nesting": lambda: "y ~ a*x\nd := " + "(" * 400_000 + "a" + ")" * 400_000,
    "parameters on many lines": lambda: "\n".join(f"y{k % 100}~x{k // 100}" for k in range(5_100)),
    "constraints": lambda: "y ~ a*x\n" + "".join(f"a > -{k}\n" for k in range(5000)),
    "doubling": lambda: (
        "y ~ d0*x + b*z\nb == d80\n" + "".join(f"d{k + 1} := exp(d{k}) * d{k}\n" for k in range(80))
    ),
}


def test_models_past_the_limits_are_refused_in_little_memory(tmp_path):
    for name, text in PAST_LIMITS.items():
        (tmp_path / name).write_text(text())
    script = """if True:
        import pathlib, semsyntax as ss
        for path in pathlib.Path().iterdir():
            try:
                ss.Model(path.read_text()).code()
            except ss.SemError as error:
                print(path, "|", str(error).splitlines()[0])
    """
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
    )
    refusals = dict(line.split(" | ") for line in done.stdout.splitlines())
    assert refusals.keys() == PAST_LIMITS.keys(), done.stderr
    assert all(re.search("limit|at most|too (large|long)", words) for words in refusals.values()), refusals
