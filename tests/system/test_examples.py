"""The scripts in examples/ run."""

import subprocess
import sys

import cases
import pytest


@pytest.mark.parametrize(
    ("script", "arguments", "printed"),
    [
        ("democracy", "", "JAGS: Gibbs"),
        ("jags_beside_stan", "--models democracy --out .", "Stan and both forms of JAGS agree"),
        ("stereotype_threat", "--replications 1 --backends stan --out .", "0 fits did not converge"),
        ("power_analysis", "--replications 2", "coverage"),
    ],
)
def test_example_runs(script, arguments, printed, tmp_path):
    command = [sys.executable, cases.ROOT / "examples" / f"{script}.py", *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert printed in done.stdout and not done.returncode, done.stderr
