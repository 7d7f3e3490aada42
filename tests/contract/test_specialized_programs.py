"""Each family's specialized Stan program has the log density that NumPy or SciPy computes."""

import subprocess

import cases
import numpy as np
import pandas as pd
import pytest
from densities import points, stan_density

import semsyntax as ss
from semsyntax.backends.stan import emit
from semsyntax.backends.stan.build import compiled
from semsyntax.numeric.density import Density


def many_features():
    """A compile is slow, so one program has a group for each kind of model."""
    parts = ["two_blocks", "missing_indicators", "predicted_composite", "inequalities", "observed_loop"]
    parts += ["every_family", "fixed_slope"]
    texts = [cases.SMALL[name][0] for name in parts] + ["a ~ j*x + k*z + l*w\nj*k > 0\nl == tanh(j) / 9"]
    frame = pd.concat(
        cases.with_gaps(cases.simulated(seed=g), ["u1", "u2", "v1"] * (g in (1, 2))).assign(site=g)
        for g in range(len(texts))
    )
    return ss.Model("".join(f"group: {g}\n{text}\n" for g, text in enumerate(texts)), frame, group="site")


def test_specialized_program():
    model = many_features()
    binding = emit.bind(model._plan.family.stan, model._plan)
    assert {b.structure.forms[0] for b in model._plan.blocks} == {"covariance", "precision", "woodbury"}
    assert binding.source == model.code("stan")
    density = Density(model._plan)
    free = points(density)
    np.testing.assert_allclose(stan_density(binding, free), density(free), rtol=0, atol=1e-8)


def test_printed_edited_and_exported_programs(tmp_path):
    """One compile serves all three: the edit is the program that other priors give."""
    model = cases.ordinal("mixed_table", n=60, priors={"regression": "normal(0, 0.2)"})
    shared = model.fit(random_seed=2)
    cases.assert_same_posterior(model.fit(specialize=True, random_seed=1), shared)

    edited = cases.ordinal("mixed_table", n=60).fit(program=model.code("stan"), tune=300, random_seed=1)
    cases.assert_same_posterior(edited, shared, standardized=True)
    assert edited.criteria().value["looic"] == pytest.approx(shared.criteria().value["looic"], abs=1)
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
