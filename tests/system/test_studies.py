"""Many fits at once: on processes, threads and a cluster, interrupted, and run again."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import cases
import distributed
import pandas as pd
import pytest

import semsyntax as ss

TASKS = {n: partial(ss.simulate, "y ~ 0.5*x", n) for n in (30, 60)}
study = partial(ss.fit_many, replications=2, syntax="y ~ b*x\nd := 2*b", random_seed=1, progress=False)
processes = partial(ProcessPoolExecutor, 2, get_context("spawn"))


@pytest.fixture(scope="module")
def expected():
    return study(TASKS)


def test_the_table_is_tidy_and_a_row_can_be_fitted_again(expected):
    slopes = expected.query("term == 'y~x'")
    assert slopes[["task", "replication"]].to_numpy().tolist() == [[30, 0], [30, 1], [60, 0], [60, 1]]
    assert slopes.converged.all() and (slopes.truth == 0.5).all() and slopes["mean"].nunique() == 4
    model = ss.Model("y ~ x", TASKS[30](random_seed=1))
    table = ss.fit_many([model], progress=False, random_seed=2)
    assert table["mean"].tolist() == model.fit(random_seed=int(table.seed[0])).estimates()["mean"].tolist()


@pytest.mark.parametrize("executor", [processes, ThreadPoolExecutor])
def test_neither_scheduling_nor_other_tasks_change_a_result(executor, expected):
    with executor() as pool:
        table = study(dict(reversed(TASKS.items())), executor=pool)
    pd.testing.assert_frame_equal(table.sort_values("task", kind="stable", ignore_index=True), expected)


def test_on_a_dask_cluster(expected):
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        pd.testing.assert_frame_equal(study(TASKS, executor=client.get_executor()), expected)


def test_failures_are_rows_and_lose_nothing(expected):
    tasks = {"columns": pd.DataFrame({"y": [1.0]}), **TASKS, "bug": lambda random_seed: 1 / 0}
    with pytest.warns(UserWarning, match="4 of 8 fits failed"):
        table = study(tasks)
    assert "'x' is not a column" in table.error[0]
    assert table.query("error == ''")["mean"].tolist() == expected["mean"].tolist()
    assert table.error.iloc[-1] == "ZeroDivisionError: division by zero" and not table.converged.iloc[-1]
    with pytest.warns(ss.ConvergenceWarning, match="4 of 4 fits did not converge"):
        study(TASKS, draws=20)


def die(random_seed):
    os._exit(1)


def test_a_dead_worker_loses_no_finished_fit():
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
        pytest.warns(UserWarning, match="2 of 4 fits failed"),
    ):
        table = study({30: TASKS[30], "dies": die}, executor=pool)
    assert table.groupby("task", sort=False).converged.all().tolist() == [True, False]
    assert "BrokenProcessPool" in table.error.iloc[-1]


def test_an_interrupted_study_goes_on_and_a_changed_one_runs_again(tmp_path, monkeypatch, expected):
    calls, fit = [], ss.Model.fit

    def counted(self, draws=1000, random_seed=None, progress=True):
        calls.append(random_seed)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return fit(self, draws=draws, random_seed=random_seed)

    monkeypatch.setattr(ss.Model, "fit", counted)
    with pytest.raises(KeyboardInterrupt):
        study(TASKS, folder=tmp_path)
    next(tmp_path.glob("*.parquet")).write_bytes(b"damaged")
    pd.testing.assert_frame_equal(study(TASKS, folder=tmp_path, random_seed=None), expected)
    assert len(calls) == 4 + 2
    for change in {"priors": "blavaan"}, {"draws": 500}, {"collect": lambda fit, data: {"n": len(data)}}:
        study({30: TASKS[30]}, replications=1, folder=tmp_path, **change)
    study({30: partial(ss.simulate, "y ~ 0.6*x", 30)}, replications=1, folder=tmp_path)
    assert len(calls) == 6 + 4


STUDY = """
import semsyntax as ss

def collect(fit, data):
    print("fitted")
    return {"done": True}

ss.fit_many([ss.datasets.holzinger()], syntax="x1 ~ x2", collect=collect, folder="study", progress=False)
"""


def test_a_study_runs_again_after_any_change_of_the_package(tmp_path):
    for folder in ("semsyntax", "templates", "grammar", "examples/data"):
        shutil.copytree(cases.ROOT / folder, tmp_path / folder)

    def is_fitted():
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-c", STUDY]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return "fitted" in done.stdout

    assert [is_fitted(), is_fitted()] == [True, False]
    for changed in ("semsyntax/frontend/priors/defaults.py", "templates/jags/model.jags.j2"):
        with (tmp_path / changed).open("a", encoding="utf-8") as file:
            file.write("\n")
        assert is_fitted()
