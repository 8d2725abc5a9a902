import shutil

import numpy as np
import pytest
from runs import OWN, Study, assert_same_run, block_files

import crdask

# The study has 36 blocks: 3 candidates, 3 realizations, and 1 validation and 3 test blocks.
ADDITIONS = {
    "candidate": ({"candidate": ["nsc:rank=1,2", "ridge", OWN]}, 12),
    "dimension": ({"dim": [6, 8]}, 36),
    "realizations": ({"realizations": 5}, 24),
    "resamples": ({"resamples": 2}, 36),
}


@pytest.mark.parametrize("addition", ADDITIONS)
def test_an_addition_computes_just_its_blocks_and_equals_a_fresh_run(
    study, finished, tmp_path, addition
):
    flags, n_new = ADDITIONS[addition]
    before = block_files(finished)
    grown = study.sweep(finished, **flags)
    assert grown.summary["blocks"] == {"computed": n_new, "reused": 36, "failed": 0}
    assert before.items() <= block_files(finished).items()
    assert_same_run(finished, study.sweep(tmp_path / "fresh", **flags).path)


def test_cross_fitted_blocks_grow_as_a_fresh_run_has_them(study, tmp_path):
    small = study.but(test=None, validation_per_class=None, realizations=1, resamples=1)
    small.sweep(tmp_path / "grown", candidate=["ridge"])
    more = {"realizations": 2, "resamples": 2}
    blocks = small.sweep(tmp_path / "grown", **more).summary["blocks"]
    assert blocks == {"computed": 22, "reused": 2, "failed": 0}
    assert_same_run(tmp_path / "grown", small.sweep(tmp_path / "fresh", **more).path)


def test_a_candidate_respelled_or_reordered_is_reused(study, finished):
    run = study.sweep(finished, candidate=[OWN, "ridge", "nsc:rank=02"], realizations=2)
    assert run.summary["blocks"] == {"computed": 0, "reused": 24, "failed": 0}


@pytest.mark.parametrize(
    "change", [{"scale": "none"}, {"validation_per_class": 3}, {"noise": "0.1"}, {"order": "first"}]
)
def test_no_block_is_reused_under_an_option_that_changes_its_numbers(study, finished, change):
    blocks = study.sweep(finished, realizations=1, **change).summary["blocks"]
    assert blocks == {"computed": 12, "reused": 0, "failed": 0}


@pytest.mark.parametrize("name", ["train", "test"])
@pytest.mark.parametrize("array", ["X", "y"])
def test_a_file_changed_under_the_same_name_is_refused(tmp_path, name, array):
    study = Study.written_to(tmp_path, test_per_class=2).but(realizations=1)
    study.sweep(tmp_path / "run")
    arrays = dict(np.load(study.flags[name]))
    arrays[array].flat[-1] = (arrays[array].flat[-1] + 1) % 16
    np.savez(study.flags[name], **arrays)
    part, aspect = name.replace("train", "training"), {"X": "samples", "y": "labels"}[array]
    with pytest.raises(crdask.InputError, match=f"differs in its {part} {aspect};"):
        study.sweep(tmp_path / "run")


def test_the_refusal_of_other_columns_says_so(study, finished):
    arrays = np.load(study.flags["train"])
    given = {"train": (arrays["X"][:, 1:], arrays["y"]), "test": None}
    with pytest.raises(crdask.InputError, match=r"number of features \(12, not 11\).* --ignore"):
        study.sweep(finished, **given)


def test_changed_data_gets_another_default_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (
        Study.written_to(tmp_path, size).sweep(None, realizations=1) for size in (2, 3)
    )
    assert first.path != second.path
    assert second.summary["blocks"]["reused"] == 0


def test_the_same_samples_in_another_file_and_type_are_reused(study, finished):
    arrays = np.load(study.flags["train"])
    run = study.sweep(finished, train=(arrays["X"].astype(float), arrays["y"]))
    assert run.summary["blocks"]["computed"] == 0


def test_another_seed_is_refused(study, finished):
    with pytest.raises(crdask.InputError, match=r"differs in its seed \(0, not 1\)"):
        study.sweep(finished, seed=1)


def test_a_moved_run_reduces_a_subset_and_predicts_with_its_data_gone(tmp_path):
    (data := tmp_path / "data").mkdir()
    study, subset = Study.written_to(data, 20), {"candidate": ["ridge", "nsc:rank=2"]}
    study.sweep(tmp_path / "run")
    fresh = study.sweep(tmp_path / "fresh", **subset, combiner=["croc"])
    X = np.load(study.flags["test"])["X"]
    shutil.rmtree(data)
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert crdask.reduce(moved, **subset, combiner="croc").results.equals(fresh.results)
    for run in (moved, tmp_path / "fresh"):
        crdask.predict(run, X, out=run.with_suffix(".csv"))
    assert (tmp_path / "moved.csv").read_text() == (tmp_path / "fresh.csv").read_text()


def test_an_unfinished_run_reduces_its_finished_realizations_and_says_so(finished, caplog):
    whole = crdask.open_run(finished).results
    next(finished.glob("residuals.zarr/ridge_test_*/c.0.1.2.0")).unlink()
    run = crdask.reduce(finished)
    assert not run.summary["complete"]
    assert "these results are from 2 of its 3 combinations" in caplog.text
    assert run.results.equals(whole[whole["realization"] != 1].reset_index(drop=True))
