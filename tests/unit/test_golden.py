"""Programs, summaries and errors are as recorded in tests/golden, so that any change shows as a diff.

After a change that is meant, run `pytest tests/unit/test_golden.py --update-golden` and read that diff.
"""

from importlib.metadata import version

import cases
import pytest

import semsyntax as ss
from semsyntax.families.registry import FAMILIES

GOLDEN = cases.ROOT / "tests" / "golden"
SAVED = cases.ROOT / "tests" / "saved"

# Between them these reach every likelihood, and every shortcut of the analyzer.
MODELS = {
    "cfa": lambda: cases.example("cfa"),
    "democracy": lambda: cases.example("democracy"),
    "cfa_without_data": lambda: cases.small("std_lv", None),
    "feedback": lambda: cases.small("observed_loop"),
    "change_score": lambda: cases.small("change_score"),
    "missing_values": lambda: cases.small("missing_indicators"),
    "groups": lambda: cases.small("scalar_invariance"),
    "inequalities": lambda: cases.small("inequalities"),
    "composite": lambda: cases.small("predicted_composite"),
    "ordinal_table": lambda: cases.ordinal("mixed_table"),
    "ordinal_quadrature": lambda: cases.ordinal("equal_thresholds"),
    "ordinal_factors": lambda: cases.ordinal("covariates"),
    "ordinal_responses": lambda: cases.ordinal("correlated_residuals"),
    "two_level": lambda: cases.two_level("gaps"),
    "two_level_groups": lambda: cases.two_level("groups"),
}
SUMMARIES = [
    "markers.2",
    "missing_covariate.2",
    "ordinal_covariates.2",
    "levels.2",
    "groups.1",
    "inequality.1",
]
LEVELS = "level: 1\na ~ x\nlevel: 2\na ~ 1"


@pytest.fixture
def assert_golden(request):
    def compare(name, text):
        path = GOLDEN / name
        text = text.replace(f"by semsyntax {version('semsyntax')}", "by semsyntax VERSION")
        if request.config.getoption("--update-golden"):
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        assert text == path.read_text(encoding="utf-8")

    return compare


@pytest.mark.parametrize("name", MODELS)
def test_emitted_programs_and_structure(name, assert_golden):
    model = MODELS[name]()
    assert_golden(f"emitted/{name}.stan", model.code("stan"))
    assert_golden(f"emitted/{name}.jags", model.code("jags"))
    assert_golden(f"structures/{name}.txt", f"{model.structure}\n")


@pytest.mark.parametrize("name", ["cfa", "missing_values", "ordinal_quadrature", "two_level_groups"])
def test_casewise_stan_programs(name, assert_golden):
    assert_golden(f"emitted/{name}.casewise.stan", MODELS[name]().code("stan", casewise=True))


@pytest.mark.parametrize("name", ["democracy", "groups"])
def test_marginal_jags_programs(name, assert_golden):
    assert_golden(f"emitted/{name}.marginal.jags", MODELS[name]().code("jags", "marginal"))


@pytest.mark.parametrize("name", FAMILIES)
def test_shared_programs(name, assert_golden):
    assert_golden(f"shared/{name}.stan", FAMILIES[name].stan.shared_source)


@pytest.mark.parametrize("name", SUMMARIES)
def test_summaries(name, assert_golden):
    assert_golden(f"summaries/{name}.txt", f"{ss.load(SAVED / f'{name}.nc').summary()}\n")


def test_errors(assert_golden):
    frame, schools = cases.simulated(), cases.clustered()
    binary = frame.assign(a=1 * (frame.a > 1))
    moments = {"sample_cov": frame[["a", "x"]].cov(), "sample_nobs": 80}
    normal, ordinal, levels = (
        ss.load(SAVED / f"{name}.2.nc") for name in ("markers", "ordinal_covariates", "levels")
    )
    mistakes = {
        "a misspelt operator": lambda: ss.Model("f = ~~ a + b"),
        "an unknown column": lambda: ss.Model("a ~ xx", frame),
        "an unknown option": lambda: ss.Model("a ~ x", frame, stdlv=True),
        "an unknown prior": lambda: ss.Model('a ~ prior("gauss(0, 1)")*x', frame).priors,
        "an impossible constraint": lambda: ss.Model("a ~ k*x; k > 1; k < 0", frame).priors,
        "no identification": lambda: ss.sem("f =~ u1 + u2", frame),
        "an unknown back end": lambda: ss.Model("a ~ x").code("bugs"),
        "a form for Stan": lambda: ss.Model("a ~ x").code("stan", "marginal"),
        "casewise JAGS": lambda: ss.Model("a ~ x").code("jags", casewise=True),
        "casewise moments": lambda: ss.Model("a ~ x", **moments).export("unused", casewise=True),
        "a specialized pairwise fit": lambda: cases.ordinal("one_factor").fit(
            method="pairwise", specialize=True
        ),
        "an unknown form": lambda: ss.Model("a ~ x").code("jags", "short"),
        "a cap for Stan": lambda: ss.sem("a ~ x", frame, max_iterations=2000),
        "no data": lambda: ss.sem("a ~ x"),
        "a method without thresholds": lambda: ss.Model("a ~ x", frame, method="table").priors,
        "an unknown method": lambda: ss.Model("a ~ x", binary, ordered=["a"], method="wls").priors,
        "a method that does not apply": lambda: cases.ordinal("one_factor", method="table").priors,
        "an edited pairwise program": lambda: cases.ordinal("one_factor").fit(
            method="pairwise", program="{}"
        ),
        "a pairwise export": lambda: cases.ordinal("one_factor", method="pairwise").export("unused"),
        "ordinal moments": lambda: ss.Model("a ~ x", ordered={"a": 2}, **moments),
        "ordinal without counts": lambda: ss.Model("a ~ x", ordered=["a"]),
        "a scaling factor": lambda: ss.Model("a ~ x; a ~*~ 2*a", binary, ordered=["a"]).priors,
        "ordinal in one group": lambda: ss.Model("group: 1\na ~ x\na | t1\ngroup: 2\nb ~ x").code(),
        "ordinal on two levels": lambda: ss.Model(LEVELS, ordered={"a": 2}),
        "ordinal and marginal": lambda: cases.ordinal("one_factor").code("jags", "marginal"),
        "levels and marginal": lambda: cases.two_level("mediation").code("jags", "marginal"),
        "levels without clusters": lambda: ss.Model(LEVELS, schools),
        "levels from moments": lambda: ss.Model(LEVELS, **moments),
        "clusters as values": lambda: ss.Model(LEVELS, schools, cluster=schools.school),
        "a gap in a simulated covariate": lambda: ss.simulate("a ~ x", data=cases.with_gaps(frame, ["x"])),
        "clusters without levels": lambda: ss.Model("a ~ x", schools, cluster="school"),
        "nothing on both levels": lambda: ss.Model("level: 1\na ~ x\nlevel: 2\nq ~ p").code(),
        "the prior of levels without data": lambda: ss.sem(LEVELS, prior_only=True),
        "simulated clusters without levels": lambda: ss.simulate("a ~ x", 10, clusters=2),
        "table checks of normal data": normal.table_checks,
        "table checks of two levels": levels.table_checks,
        "an ICC of one level": normal.icc,
        "scores on a level that is absent": lambda: normal.scores(level=2),
        "conditional criteria of ordinal data": lambda: ordinal.criteria("conditional"),
        "modification indices of two levels": levels.modification_indices,
        "Plummer's DIC of ordinal data": lambda: ss.compare({"one": ordinal, "two": ordinal}, "dic_jags"),
    }
    messages = []
    for name, mistake in mistakes.items():
        with pytest.raises(ss.SemError) as raised:
            mistake()
        messages.append(f"# {name}\n{raised.value}\n")
    assert_golden("errors.txt", "\n".join(messages))
