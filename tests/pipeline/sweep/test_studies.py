"""Users' own candidates, baselines, real sensors and rare classes."""

import sys
from importlib import invalidate_caches

import numpy as np
import pandas as pd
import pytest
from synthetic import subspace_data

import crdask

TRAIN = subspace_data((30, 30, 30), seed=0)
TEST = subspace_data((40, 40, 40), seed=1)
STUDY = {"train": TRAIN, "test": TEST, "dim": 12, "realizations": 2, "report": False, "quiet": True}
POOL = ["nsc:rank=3", "ridge"]

SOURCE = """
import numpy as np

class Centroid:
    def __init__(self, power=2):
        self.power = power

    def fit(self, dictionary, labels):
        self.means = np.array([dictionary[labels == c].mean(axis=0) for c in np.unique(labels)])
        dictionary[:] = 0

    def score(self, queries):
        return (np.abs(queries[:, None] - self.means) ** self.power).sum(axis=2)

class Broken(Centroid):
    def score(self, queries):
        return super().score(queries) * np.nan
"""


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    """Writes `own_methods.py`, as if for a new interpreter."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(source):
        (tmp_path / "own_methods.py").write_text(source)
        sys.modules.pop("own_methods", None)
        invalidate_caches()

    write(SOURCE)
    yield write
    sys.modules.pop("own_methods", None)


def test_a_users_candidate_is_added_to_a_run_and_invalidated_by_an_edit(own_module, tmp_path):
    flags = STUDY | {"out": tmp_path / "run"}
    before = crdask.sweep(candidate=POOL, **flags).residuals()
    pool = ["own_methods:Centroid:power=1", *POOL]
    run = crdask.sweep(candidate=pool, **flags)
    assert run.summary["blocks"] == {"computed": 4, "reused": 8, "failed": 0}
    first = run.residuals()
    np.testing.assert_array_equal(first[:, 1:], before)
    own_module(SOURCE.replace(".sum(axis=2)", ".sum(axis=2) * 2"))
    edited = crdask.sweep(candidate=pool, **flags)
    assert edited.summary["blocks"] == {"computed": 4, "reused": 8, "failed": 0}
    np.testing.assert_allclose(edited.residuals()[:, 0], 2 * first[:, 0])


def test_a_stored_run_never_imports_code_by_itself(own_module, tmp_path):
    run = crdask.sweep(candidate=["own_methods:Centroid", "ridge"], out=tmp_path / "run", **STUDY)
    expected = run.results
    own_module(f"open({str(tmp_path / 'imported')!r}, 'w')")
    pd.testing.assert_frame_equal(crdask.reduce(run.path).results, expected)
    assert crdask.status(run.path)["complete"]
    with pytest.raises(crdask.InputError, match="--trust own_methods:Centroid"):
        crdask.export(run.path, tmp_path / "model", method="own_methods:Centroid")
    assert not (tmp_path / "imported").exists()


def test_a_candidates_failure_is_reported_and_spoils_no_other_result(own_module, tmp_path):
    run = crdask.sweep(candidate=["own_methods:Broken", *POOL], out=tmp_path / "with", **STUDY)
    assert run.summary["blocks"] == {"computed": 8, "reused": 0, "failed": 4}
    assert "own_methods:Broken failed and is left out" in run.summary["warnings"][0]
    assert "NaN" in run.summary["warnings"][0]
    pd.testing.assert_frame_equal(
        run.results, crdask.sweep(candidate=POOL, out=tmp_path / "without", **STUDY).results
    )


def test_baselines_share_the_table_but_not_the_blend(tmp_path):
    alone = crdask.sweep(candidate="ridge:eps=0.1,1", out=tmp_path, **STUDY).weights.query(
        "method == 'stack'"
    )
    run = crdask.sweep(
        candidate="ridge:eps=0.1,1", baseline=["svm:C=1,100", "knn"], out=tmp_path, **STUDY
    )
    kinds = run.methods.set_index("method")["kind"]
    assert kinds[kinds == "baseline"].index.tolist() == [
        "svm:C=1",
        "svm:C=100",
        "knn",
        "tuned:family=svm",
    ]
    assert run.weights.query("method == 'stack'")["weight"].tolist() == pytest.approx(
        alone["weight"].tolist()
    )
    assert kinds[run.summary["chosen"]["method"]] != "baseline"
    blended = crdask.reduce(tmp_path, candidate=["ridge:eps=1", "svm:C=100"])
    assert (
        blended.weights.query("method == 'stack' and candidate == 'svm:C=100'")["weight"].min() > 0
    )


def test_a_noise_level_is_added_to_a_run_and_is_repeatable(tmp_path):
    crdask.sweep(candidate=POOL, out=tmp_path / "grown", **STUDY)
    grown = crdask.sweep(candidate=POOL, noise=[0, "0dB"], out=tmp_path / "grown", **STUDY)
    assert grown.summary["blocks"] == {"computed": 8, "reused": 8, "failed": 0}
    fresh = crdask.sweep(candidate=POOL, noise="0dB", out=tmp_path / "fresh", **STUDY)
    np.testing.assert_array_equal(grown.residuals(noise="0dB"), fresh.residuals())
    by_noise = grown.methods.query("method == 'nsc:rank=3'").set_index("noise")
    for column in ("validation_accuracy", "test_accuracy"):
        assert by_noise[column]["0dB"] < by_noise[column]["0"] - 0.05


@pytest.mark.parametrize("scale", ["unit", "standard"])
def test_test_data_may_exist_only_as_measurements(scale, tmp_path):
    phi = np.random.RandomState(0).standard_normal((24, 24))
    np.savetxt(tmp_path / "phi.csv", phi, delimiter=",")
    flags = STUDY | {"dim": (), "phi": tmp_path / "phi.csv", "candidate": POOL, "scale": scale}
    whole = crdask.sweep(out=tmp_path / "whole", **flags)
    flags["test"] = TEST[0] @ phi.T, TEST[1]
    undeclared = crdask.sweep(out=tmp_path / "measured", **flags).residuals()
    measured = crdask.sweep(out=tmp_path / "measured", measured=True, **flags)
    np.testing.assert_allclose(measured.residuals(), whole.residuals(), atol=1e-6)
    assert not np.allclose(undeclared, whole.residuals(), atol=0.01)


def test_the_fewest_measurements_are_those_that_first_reach_the_target(tmp_path):
    run = crdask.sweep(
        **STUDY | {"dim": [20, 4, 8, 14]}, candidate=POOL, target_accuracy=0.62, out=tmp_path
    )
    best = run.methods.groupby("dim")["validation_accuracy"].max()
    (found,) = run.summary["fewest_measurements"]
    assert found["reached"]
    assert found["setting"]["dim"] == best[best >= 0.62].index.min() > 4
    (missed,) = crdask.reduce(tmp_path, target_accuracy=0.999).summary["fewest_measurements"]
    assert not missed["reached"]


def test_the_balanced_metric_finds_the_rare_class(tmp_path):
    train, test = (subspace_data((300, 30), noise=1.0, seed=seed) for seed in (0, 1))
    flags = {"train": train, "test": test, "out": tmp_path, "report": False, "quiet": True}
    plain = crdask.sweep(candidate=POOL, **flags)
    assert plain.summary["uneven"]
    assert plain.summary["majority_accuracy"] == pytest.approx(10 / 11)
    before = plain.methods.set_index("method")["test_worst_recall"]
    balanced = crdask.sweep(candidate=POOL, metric="balanced", **flags)
    table = balanced.methods.set_index("method")
    assert balanced.summary["blocks"]["computed"] == 0
    assert table["test_worst_recall"]["stack"] > before["stack"] + 0.25
    assert balanced.summary["chosen"]["method"] == table["validation_balanced_accuracy"].idxmax()
