"""Each family's specialized Stan program has the log density that NumPy or SciPy computes."""

import subprocess
from dataclasses import replace

import cases
import numpy as np
import pandas as pd
import pytest
from densities import draw_scores, mild_points, ordinal_density, points, stan_density

import semsyntax as ss
from semsyntax.backends.stan import emit
from semsyntax.backends.stan.build import compiled
from semsyntax.families.ordinal.methods import method_for
from semsyntax.numeric.density import Density


def many_features():
    """A compile is slow, so one program has a group for each kind of model."""
    parts = ["two_blocks", "missing_indicators", "predicted_composite", "inequalities", "observed_loop"]
    parts += ["every_family", "fixed_slope"]
    texts = [cases.SMALL[name][0] for name in parts] + ["a ~ j*x + k*z + l*w\nj*k > 0\nl == tanh(j) / 9"]
    gaps = {1: ["u1", "u2", "v1"], 2: ["u1", "u2", "v1"]}
    frames = [cases.with_gaps(cases.simulated(seed=g), gaps.get(g, [])) for g in range(len(texts))]
    return cases.in_groups(texts, frames)


def test_specialized_program():
    model = many_features()
    binding = emit.bind(model._plan.family.stan, model._plan)
    assert {b.structure.forms[0] for b in model._plan.blocks} == {"covariance", "precision", "woodbury"}
    assert binding.source == model.code("stan")
    density = Density(model._plan)
    free = points(density)
    np.testing.assert_allclose(stan_density(binding, free), density(free), rtol=0, atol=1e-8)


def test_specialized_two_level_program():
    parts = [cases.TWO_LEVEL[name] for name in ("gaps", "no_residuals", "mediation", "groups")]
    frames = [
        cases.with_gaps_on_two_levels(cases.clustered(seed=g), options.get("gaps", []))
        for g, (_, options) in enumerate(parts)
    ]
    frames = [frame.assign(school=frame.school + 100 * g) for g, frame in enumerate(frames)]
    model = cases.in_groups([text for text, _ in parts], frames, cluster="school")
    binding, density = emit.bind(model._plan.family.stan, model._plan), Density(model._plan)
    assert binding.source == model.code("stan")
    free = points(density)
    np.testing.assert_allclose(stan_density(binding, free), density(free), rtol=0, atol=1e-8)


NARROW_SLOPES = {"regression": "normal(0, 0.2)"}


def many_methods(priors):
    """An ordinal model with a group for each exact method. It is small, since it is also sampled."""
    near_one = 'prior("normal(1, 0.2)")'
    two_factors = f"f =~ {near_one}*u1 + {near_one}*u2 + {near_one}*a\ng =~ {near_one}*v1 + {near_one}*b"
    groups = [  # each one's model, cases and columns with gaps
        (cases.ORDINAL["mixed_table"][0], 60, ["a", "u1"]),
        ("f =~ u1 + u2 + u3", 150, ["u2"]),
        (two_factors + "\na ~~ 1*a\nb ~~ 1*b", 25, ["u2"]),
        ("u1 ~~ u2 + u3\nu1 ~ z", 40, ["u2"]),
    ]
    sizes = {"u1": 3, "u2": 3, "u3": 2, "v1": 3}
    frames = [
        cases.with_gaps(cases.categorized(cases.simulated(n, seed), sizes), gaps)
        for seed, (_, n, gaps) in enumerate(groups, 1)
    ]
    return cases.in_groups([text for text, *_ in groups], frames, ordered=sizes, std_lv=True, priors=priors)


def test_specialized_ordinal_program():
    model = many_methods(NARROW_SLOPES)
    plan = replace(model._plan, nodes=(15,))
    assert [method_for(plan, block) for block in plan.blocks] == [
        "table",
        "quadrature",
        "factors",
        "responses",
    ]
    binding = emit.bind(plan.family.stan, plan)
    assert binding.source == model.code("stan")
    free, scores = mild_points(Density(plan)), draw_scores(binding)
    expected = ordinal_density(model, plan, free, scores)
    np.testing.assert_allclose(stan_density(binding, free, scores), expected, rtol=0, atol=1e-7)

    # The pairwise method is the table's code with other data, and for two items it is exact too.
    assert cases.ordinal("mixed_table", method="pairwise").code() == cases.ordinal("mixed_table").code()
    pairwise = emit.bind(plan.family.stan, replace(plan, method="pairwise")).data
    binding.data.update({name: value for name, value in pairwise.items() if "_g1" in name})
    assert len(binding.data["node_g1"])  # the quadrature rule that the exact table has no use for
    np.testing.assert_allclose(stan_density(binding, free, scores), expected, rtol=0, atol=1e-4)


def test_printed_edited_and_exported_programs(tmp_path):
    """One compile serves all three: the edit is the program that other priors give."""
    model, short = many_methods(NARROW_SLOPES), {"tune": 200, "draws": 500}
    shared = model.fit(**short, random_seed=2)
    printed = model.fit(specialize=True, **short, random_seed=1)
    cases.assert_same_posterior(printed, shared, standardized=True)
    # Raw loadings under the default prior have tails too heavy for an SD, and the second group has those.
    cases.assert_same_estimates(*(fit.estimates().query("block != 2") for fit in (printed, shared)))

    edited = many_methods(None).fit(program=model.code("stan"), **short, random_seed=1)
    # No signs are aligned for an edited program, so the second group's factor may face either way.
    unaligned = edited.estimates(standardized=True)
    loadings = (unaligned.op == "=~") & (unaligned.block == 2)
    unaligned.loc[loadings, "mean"] *= np.sign(unaligned["mean"][loadings].iloc[0])
    cases.assert_same_estimates(unaligned, shared.estimates(standardized=True))
    one, two = (fit.criteria().loc["looic"] for fit in (edited, shared))
    assert one.value == pytest.approx(two.value, abs=4.5 * np.hypot(one.mcse, two.mcse))
    one, two = (fit.casewise_criteria().looic.iloc[:60].sum() for fit in (edited, shared))  # the table's
    assert one == pytest.approx(two, abs=1)
    with pytest.raises(ss.SemError, match="priors"):
        edited.log_marginal_likelihood()
    with pytest.raises(ss.SemError, match="must keep slope_a_x"):
        model.fit(program=model.code("stan").replace("slope_a_x", "b"))

    model.export(tmp_path)
    program = compiled((tmp_path / "model.stan").read_text(encoding="utf-8"), progress=False).exe_file
    command = (
        "sample num_chains=4 num_warmup=200 num_samples=200 data file=data.json init=init.json random seed=1"
    )
    subprocess.run([program, *command.split()], cwd=tmp_path, check=True, capture_output=True)
    draws = pd.concat(pd.read_csv(path, comment="#") for path in tmp_path.glob("output_*.csv")).slope_a_x
    expected = cases.by_term(shared.estimates()).loc["a~x"]
    assert len(draws) == 800 and abs(draws.mean() - expected["mean"]) < 4.5 * expected.sd / np.sqrt(300)
    (tmp_path / "model.stan").write_text("// mine")
    with pytest.raises(ss.SemError, match="other contents"):
        model.export(tmp_path)
