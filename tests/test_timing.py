"""Times are booked to those who needed the work."""

import json
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from clocks import now, spin
from synthetic import subspace_data

import crdask
from crdask import thresholds, timing
from crdask.model import fit_moments
from crdask.model.view_fitting import FittedView
from crdask.store.run.costs import Timing, joint_seconds
from crdask.timing import SENSOR, VIEW, Ledger, booked_to, memoized


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(timing, "thread_time", now)


def test_shared_work_counts_for_each_candidate_alone_and_once_for_several():
    memo = {}

    def gram():
        return memoized(memo, "gram", lambda: spin(4))

    def factor():
        return memoized(memo, "factor", lambda: (gram(), spin(2)))

    with Ledger() as ledger:
        spin(1)
        with booked_to(SENSOR):
            spin(1)
        for index, work in enumerate([factor, gram, factor, lambda: spin(3)]):
            with booked_to(index):
                work()
                with booked_to(), booked_to(index):
                    spin(1)
    timings = [Timing.of_candidate(index, ledger.seconds, 1, "abcd", "raw") for index in range(4)]
    assert [joint_seconds([each]) for each in timings] == [7, 5, 7, 4]
    assert joint_seconds(timings) == 10


def test_importing_and_compiling_are_booked_to_no_one(tmp_path, monkeypatch):
    source = """
        import numba.extending, clocks

        clocks.spin(3)

        def double(x): ...

        @numba.extending.overload(double)
        def slow_to_compile(x):
            clocks.spin(5)
            return lambda x: 2 * x

        kernel = numba.njit(lambda x: double(x))
    """
    (tmp_path / "slow_to_load.py").write_text(dedent(source))
    monkeypatch.syspath_prepend(tmp_path)
    start = now()
    with Ledger() as ledger, booked_to(0):
        import slow_to_load

        assert slow_to_load.kernel(2) == 4
        spin(1)
    assert now() - start >= 9
    assert ledger.seconds == {frozenset([0]): 1}


def test_the_table_leaves_out_the_folds_and_survives_reuse(tmp_path):
    fast, slow = "clocks:Spinner:seconds=1", "clocks:Spinner:seconds=4"
    data = {"train": subspace_data([10] * 3), "test": subspace_data([10, 10, 20], seed=1)}
    flags = data | {"combiner": "tuned", "report": False, "out": tmp_path}
    first = crdask.sweep(candidate=slow, **flags).table("timings").set_index("method")
    table = crdask.sweep(candidate=[slow, fast], **flags).table("timings").set_index("method")
    assert table.loc[slow].equals(first.loc[slow])
    rows = table.loc[[fast, slow, "tuned"]]
    assert list(rows["fit_seconds"]) == [1, 4, 5]
    assert list(rows["query_ms"]) == [25, 25, 25]


def test_stored_features_count_for_a_candidate_that_only_reads_them(tmp_path, monkeypatch):
    def slowly(self, batch):
        with booked_to(VIEW):
            spin(5 * len(batch.values))
        return features(self, batch)

    features = FittedView.__call__
    monkeypatch.setattr(FittedView, "__call__", slowly)
    truth = np.kron([[1, 2], [2, 1]], np.ones((6, 6), int))
    np.save(tmp_path / "truth.npy", truth)
    np.save(tmp_path / "cube.npy", truth[..., None] + np.random.RandomState(0).rand(12, 12, 4))
    flags = {"train": tmp_path / "cube.npy", "label_file": tmp_path / "truth.npy", "resamples": 1}
    flags |= {"view": "window:size=3", "holdout": "pixels", "train_per_class": 10, "report": False}
    crdask.sweep(**flags, candidate="ridge", out=tmp_path / "run")
    monkeypatch.setattr(FittedView, "__call__", features)
    later = crdask.sweep(**flags, candidate="nsc:rank=2", out=tmp_path / "run").table("timings")
    assert list(later["fit_seconds"]) == [5 * 20] * len(later)
    assert list(later["query_ms"]) == [5000] * len(later)


def test_the_passes_over_a_large_training_set_count_once_for_a_fit(
    tmp_path, call_it_large, monkeypatch
):
    def slowly(*arguments):
        spin(3)
        return feature_moments(*arguments)

    feature_moments = fit_moments._feature_moments
    monkeypatch.setattr(fit_moments, "_feature_moments", slowly)
    call_it_large()
    monkeypatch.setattr(thresholds, "MOMENT_BLOCK_CELLS", 10**6)
    flags = {"candidate": "ridge", "scale": "unit", "dim": 6, "resamples": 1, "report": False}
    flags |= {"train": subspace_data([400] * 2), "validation_per_class": 5, "combiner": "tuned"}
    run = crdask.sweep(**flags, realizations=3, out=tmp_path)
    assert list(run.table("timings")["fit_seconds"]) == [3, 3]


def test_a_run_whose_history_has_older_times_reduces_without_any(tmp_path):
    run = crdask.sweep(train=subspace_data([9] * 2), candidate="ridge", report=False, out=tmp_path)
    paths = run.store.read("history")["costs"]
    run.store.write("history", {"failures": {}, "seconds": dict.fromkeys(paths, 7.0)})
    reduced = crdask.reduce(tmp_path)
    assert reduced.table("timings")[["fit_seconds", "query_ms"]].isna().all(axis=None)
    assert reduced.summary["costs"] == []


@pytest.mark.slow
@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_a_first_run_with_no_compiled_kernel_reports_no_compilation(
    tmp_path, scheduler, monkeypatch
):
    X, y = subspace_data([10] * 3)
    np.savez(tmp_path / "data.npz", X=X, y=y)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    flags = "--train data.npz --candidate omp:atoms=3 --baseline svm --combiner tuned --dim 8"
    flags += f" --resamples 1 --realizations 2 --workers 2 --scheduler {scheduler} --no-report"
    command = [sys.executable, "-m", "crdask", "sweep", *flags.split(), "--out", "run"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert list(Path(tmp_path, "kernels").rglob("omp*.nbc"))
    costs = json.loads((tmp_path / "run/summary.json").read_text())["costs"]
    # The work takes milliseconds, and importing or compiling either method over half a second.
    assert [0 < cost["seconds"] < 0.1 for cost in costs] == [True, True]
