"""Every spelling of a model gives one table, and every mistake its line and column."""

import re

import pandas as pd
import pytest

import semsyntax as ss

CLEAN = "f =~ a + 0.5*b + k*c\ny ~ f + x"


@pytest.mark.parametrize(
    "text",
    [
        "f =~ a +\n  0.5*b + # note\n\n k*c\ny ~ f\n ! more\n + x",
        "f=~a+.5*b+k*c;y~f+x;",
        "\ufefff =~ a + 0.5*b + k*c\r\ny ~ f + x\r\n",
        "f =~ a + 0.5*b + k*c\ry ~ f + x",
        "f\t= ~\n a + (1/2)*b + label('k')*\nc\ny ~ f\ny ~ x",
        'f =~ a + 5e-1*b + c\nf =~ "k"*c # no; y ~ z\ny\u00a0~ f + x',
    ],
)
def test_spellings_of_one_model(text):
    pd.testing.assert_frame_equal(ss.Model(text).table, ss.Model(CLEAN).table)


def test_error_shows_the_line_and_a_caret():
    with pytest.raises(ss.ModelSyntaxError) as caught:
        ss.Model("f =~ a + b + c\n\ty ~ f, x")
    assert str(caught.value) == (
        "Line 2, column 7: Terms are separated by '+', not by commas.\n\n     y ~ f, x\n          ^"
    )


@pytest.mark.parametrize(
    ("text", "line", "column", "words"),
    [
        ("# nothing", 1, 1, "no statement"),
        ("f = a + b", 1, 3, "'=' alone"),
        ("f =~ a + b +\ng =~ c + d", 1, 12, "missing after '+'"),
        ("f =~ a + b\n  c + d", 2, 3, "no operator"),
        ("f =~ a b", 1, 8, "missing between 'a' and 'b'"),
        ("f =~ a + + * b", 1, 12, "must follow '+'"),
        ("y ~ x ~ z", 1, 7, "one operator"),
        ("y ~ start(1*x", 1, 10, "never closed"),
        ("y ~ x)", 1, 6, "closes nothing"),
        ('y ~ prior("normal(0,1)*x', 1, 11, "quotation mark"),
        ("y ~ strat(1)*x", 1, 5, "Did you mean 'start'"),
        ("y ~ x*0.3", 1, 7, "go before it"),
        ("y ~ x - z", 1, 9, "joined by '+'"),
        ("2*y ~ x", 1, 1, "on the right"),
        ("y ~ y", 1, 5, "itself"),
        ("y ~ 1*x\ny ~ 2*x", 2, 7, "two values"),
        ("y ~ 1e999*x", 1, 5, "finite"),
        ('y ~ "a */ b"*x', 1, 5, "A label may"),
        ("y ~ 1*a*x + 2*a*z", 1, 17, "different values"),
        ("f =~ a + b\nb ~ f", 2, 5, "same path"),
        ("y ~ beta*x\nd := 2*betta", 2, 8, "Did you mean 'beta'"),
        ("y ~ b*x\nd := system(b)", 2, 6, "no function"),
        ("y ~ b*x\nd := e\ne := d", 3, 1, "circular"),
        ("y ~ b*x\nb := 2", 2, 1, "already in use"),
        ("y ~ " + "(" * 30 + "1" + ")" * 30 + "*x", 1, 30, "nest"),
    ],
)
def test_mistakes(text, line, column, words):
    with pytest.raises(ss.ModelSyntaxError, match=re.escape(words)) as caught:
        ss.Model(text)
    assert (caught.value.line, caught.value.column) == (line, column)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("y | t1\ny ~*~ NA*y", "scaling factor"),
        ("f =~ a + b\ny ~ f + x + f:x", "Products of latent variables"),
        ('efa("e")*f + efa("e")*g =~ a + b', "efa()"),
        ('y ~ rv("s")*x', "rv()"),
        ("a :~ b", ":~"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(text, name):
    with pytest.raises(ss.SemError, match=re.escape(name) + ".* not supported"):
        ss.Model(text).code()


def test_options_are_never_ignored():
    with pytest.raises(ss.SemError, match="Did you mean 'std_lv'"):
        ss.cfa(CLEAN, None, stdlv=True)
    with pytest.raises(ss.SemError, match="kind must be"):
        ss.Model(CLEAN, kind="efa")


def test_limits():
    names = " + ".join(f"y{k}" for k in range(600))
    with pytest.raises(ss.SemError, match="601 variables"):
        ss.Model(f"f =~ {names}")
    with pytest.raises(ss.SemError, match="25,000 terms"):
        ss.Model(f"{names} ~ {names.replace('y', 'x')}")
    with pytest.raises(ss.SemError, match="characters"):
        ss.Model("#" * 1_000_001)


def test_model_text_from_a_word_processor():
    plain = 'f =~ x1 + -0.5*x2 + prior("normal(-1, 1)")*x3\nx1 ~~ x2'
    pasted = "f\u00a0=∼ x1 +\u200b −0.5∗x2 + prior(“normal(–1, 1)”)*x3\u2028x1 ˜˜ x2"
    pd.testing.assert_frame_equal(ss.Model(pasted).table, ss.Model(plain).table)
