"""The sweep from Python: its tables, against what the stored residuals and the formulas say."""

import formulas as plain
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score
from synthetic import subspace_data, unit

import crdask
from crdask.preprocessing.projections import random_phi
from crdask.store.run import scores as score_arrays

TRAIN = subspace_data((30, 20, 14), seed=0)
TEST = subspace_data((40, 25, 10), seed=1)
POOL = ["nsc:rank=2,4", "ridge:eps=0.1", "lasso:eps=0.1"]
QUICK = {"report": False, "quiet": True}
STUDY = {
    "train": TRAIN,
    "test": TEST,
    "dim": 12,
    "realizations": 3,
    "scale": "unit",
    "candidate": POOL,
}


def sweep(out, **flags):
    return crdask.sweep(**STUDY | QUICK | flags, out=out)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return sweep(tmp_path_factory.mktemp("sweep") / "run")


def features(samples, realization):
    return unit(samples @ random_phi(0, "gaussian", 12, realization, 24).T)


def row_of(table, **wanted):
    (found,) = table[(table[list(wanted)] == pd.Series(wanted)).all(axis=1)].to_dict("records")
    return found


def test_stored_test_residuals_are_those_of_the_projected_samples(run):
    expected = crdask.residuals(features(TRAIN[0], 2), TRAIN[1], features(TEST[0], 2), POOL)
    np.testing.assert_allclose(run.residuals(realization=2), expected, atol=1e-6)


def test_cross_fitted_residuals_come_from_the_other_folds(run):
    folds = run.store.split(run.plan.setting_plans[0].split.key, 0).folds[:64]
    stored, projected = run.residuals("validation", realization=1).to_numpy(), features(TRAIN[0], 1)
    for held in (folds == fold for fold in range(5)):
        expected = crdask.residuals(projected[~held], TRAIN[1][~held], projected[held], POOL)
        np.testing.assert_allclose(stored[held], expected, atol=1e-6)


def test_results_hold_each_candidates_accuracies(run):
    for split, labels in (("test", TEST[1]), ("validation", TRAIN[1])):
        predicted = (
            run.residuals(split, realization=1).sel(candidate="ridge:eps=0.1").argmin("class")
        )
        row = row_of(run.results, realization=1, method="ridge:eps=0.1")
        assert row[f"{split}_accuracy"] == pytest.approx(np.mean(predicted == labels))
        assert row[f"{split}_balanced_accuracy"] == pytest.approx(
            balanced_accuracy_score(labels, predicted)
        )
    assert (row["projection"], row["dim"], row["train_size"], row["n_test"]) == (
        "gaussian",
        12,
        "all",
        75,
    )


@pytest.mark.parametrize(
    "method", ["croc", "crboost", "crboost-t", "tuned", "crboost:weights=pooled"]
)
def test_the_written_weights_give_the_written_accuracy(run, method):
    weights = run.weights.query("method == @method and realization == 2")["weight"].to_numpy()
    predicted = (weights @ run.residuals(realization=2).to_numpy()).argmin(axis=1)
    row = row_of(run.results, realization=2, method=method)
    assert row["test_accuracy"] == pytest.approx(np.mean(predicted == TEST[1]))


def test_pooled_weights_are_learned_once_from_all_realizations(run):
    scores = np.concatenate([run.residuals("validation", realization=r) for r in range(3)])
    expected, _ = plain.boosting(scores.astype(float), np.tile(TRAIN[1], 3), 200, taylor=False)
    weights = run.weights.query("method == 'crboost:weights=pooled'")["weight"].to_numpy()
    np.testing.assert_allclose(weights.reshape(3, 4), [expected] * 3, atol=1e-5)


def test_paths_average_the_accuracy_at_each_lambda_over_realizations(run):
    accuracies = [
        np.mean((0.7 * scores[:, 1] + 0.3 * scores[:, 3]).argmin(axis=1) == TEST[1])
        for scores in (run.residuals(realization=r).to_numpy() for r in range(3))
    ]
    row = row_of(
        run.paths,
        split="test",
        subspace="nsc:rank=4",
        collaborative="lasso:eps=0.1",
        **{"lambda": 0.3},
    )
    assert (row["mean"], row["std"]) == pytest.approx(
        (np.mean(accuracies), np.std(accuracies, ddof=1))
    )
    assert len(run.paths) == 2 * 4 * 101


def test_fusion_sums_the_residuals_and_counts_the_measurements(run):
    total = sum(run.residuals(realization=r).to_numpy() for r in range(2))
    row = row_of(run.table("fusion"), method="nsc:rank=2", fused=2)
    assert row["measurements"] == 24
    assert row["test_accuracy"] == pytest.approx(np.mean(total[:, 0].argmin(axis=1) == TEST[1]))


def test_the_best_phi_validates_best_and_the_headline_is_the_stacks(run):
    draws = run.results.query("method == 'stack'")
    best = draws.loc[draws["validation_accuracy"].idxmax()]
    row = row_of(run.table("best_phi"), method="stack")
    assert (row["realization"], row["test_accuracy"]) == (
        best["realization"],
        best["test_accuracy"],
    )
    means = (
        run.results.groupby("method", sort=False)[["validation_accuracy", "test_accuracy"]]
        .mean()
        .round(9)
    )
    chosen = run.summary["chosen"]
    assert (chosen["method"], chosen["realization"]) == ("stack", best["realization"])
    assert chosen["test"] == pytest.approx(means["test_accuracy"][chosen["method"]])


def test_a_family_with_several_values_gets_a_tuned_row(run):
    assert [m for m in run.methods["method"] if "family" in m] == ["tuned:family=nsc"]


def test_the_same_command_again_computes_nothing(run):
    assert run.summary["blocks"] == {"computed": 24, "reused": 0, "failed": 0}
    again = sweep(run.path)
    assert again.summary["blocks"] == {"computed": 0, "reused": 24, "failed": 0}
    pd.testing.assert_frame_equal(again.results, crdask.open_run(run.path).results)


def test_reduce_needs_only_the_store_and_takes_other_subsets(run, tmp_path):
    fewer = ["nsc:rank=4", "ridge:eps=1e-1"]
    reduced = crdask.reduce(run.path, candidate=fewer, out=tmp_path / "again", **QUICK)
    pd.testing.assert_frame_equal(
        reduced.results, sweep(tmp_path / "fresh", candidate=fewer).results
    )
    with pytest.raises(crdask.InputError, match=r"no scores of ls; it has .*ridge:eps=0.1"):
        crdask.reduce(run.path, candidate="ls", **QUICK)


@pytest.mark.parametrize("seed", range(3))
def test_results_do_not_depend_on_blocks_or_workers(seed, tmp_path, monkeypatch):
    random = np.random.RandomState(seed)
    flags = {"noise": "15dB", "validation_per_class": [None, 5, None][seed], "realizations": 2}
    whole = sweep(tmp_path / "whole", scheduler="sync", **flags)
    monkeypatch.setattr(score_arrays, "SMALL_BLOCK_BYTES", 1)
    monkeypatch.setattr(score_arrays, "MIN_BLOCK_ROWS", int(random.randint(5, 30)))
    cut = sweep(tmp_path / "cut", workers=int(random.randint(2, 6)), **flags)
    assert cut.summary["blocks"]["computed"] > whole.summary["blocks"]["computed"]
    np.testing.assert_allclose(cut.residuals(), whole.residuals(), atol=1e-6)
    for name in ("results", "methods", "paths", "weights", "fusion", "confusion"):
        pd.testing.assert_frame_equal(cut.table(name), whole.table(name), atol=1e-6)


def test_refit_scores_the_test_samples_on_training_plus_validation(tmp_path):
    flags = {"train_per_class": 8, "validation_per_class": 5, "resamples": 1, "realizations": 1}
    before = sweep(tmp_path, **flags)
    rows, weights = before.residuals("validation")["sample"].to_numpy(), before.weights
    after = sweep(tmp_path, refit=True, **flags)
    rows = np.union1d(
        rows, after.store.split(after.plan.setting_plans[0].split.key, 0).rows("train")
    )
    expected = crdask.residuals(
        features(TRAIN[0][rows], 0), TRAIN[1][rows], features(TEST[0], 0), POOL
    )
    np.testing.assert_allclose(after.residuals(), expected, atol=1e-6)
    pd.testing.assert_frame_equal(after.weights, weights)
    assert after.summary["blocks"]["computed"] == 4


def test_codes_from_features_can_be_judged_on_the_full_sample(tmp_path):
    run = sweep(
        tmp_path,
        candidate=["ridge:eps=0.1,residual=full", "nsc:rank=3,residual=full"],
        realizations=1,
    )
    phi = random_phi(0, "gaussian", 12, 0, 24)
    atoms, y = (
        x / np.linalg.norm(x @ phi.T, axis=1, keepdims=True) for x in (TRAIN[0], TEST[0][:1])
    )
    code = plain.ridge(phi @ atoms.T, phi @ y[0], 0.1)
    expected = [
        plain.class_residuals(atoms.T, TRAIN[1], y[0], code),
        plain.nsc(atoms.T, TRAIN[1], y[0], 3),
    ]
    np.testing.assert_allclose(run.residuals()[0], np.array(expected) / (y**2).sum(), atol=1e-6)


def test_sample_weights_follow_their_rows_through_the_split(tmp_path):
    gamma = np.random.RandomState(0).uniform(0.2, 5, 64)
    np.save(tmp_path / "gamma.npy", gamma)
    spelling = f"ridge:eps=0.1,tikhonov={tmp_path / 'gamma.npy'}"
    run = sweep(tmp_path / "run", candidate=spelling, train_per_class=9, realizations=1)
    rows = run.store.split(run.plan.setting_plans[0].split.key, 0).rows("train")
    arrays = features(TRAIN[0][rows], 0), TRAIN[1][rows], features(TEST[0], 0)
    expected = crdask.residuals(*arrays, "ridge:eps=0.1,tikhonov=G", {"G": gamma[rows]})
    np.testing.assert_allclose(run.residuals(), expected, atol=1e-6)


def test_every_combination_of_repeated_flags_is_covered(tmp_path):
    flags = {"projection": ["sign", "pca", "none"], "dim": [6, 9], "train_per_class": [5, 0.5]}
    draws = sweep(tmp_path, combiner="tuned", resamples=1, realizations=2, **flags).results.query(
        "method == 'tuned'"
    )
    counts = draws.groupby(["projection", "dim"]).size().to_dict()
    assert counts == {("sign", 6): 4, ("sign", 9): 4, ("pca", 6): 2, ("pca", 9): 2, ("none", 24): 2}
    assert set(zip(draws["train_size"], draws["n_train"], strict=True)) == {(5, 15), (0.5, 32)}


def test_a_small_data_set_with_no_test_file_is_split_several_times(tmp_path):
    run = sweep(tmp_path, test=None, combiner="stack")
    by_split = run.results.query("method == 'stack'").groupby("resample")["test_accuracy"].mean()
    row = row_of(run.methods, method="stack")
    assert len(by_split) == 5
    assert row["split_standard_error"] == pytest.approx(by_split.std() / np.sqrt(5))
    assert row["low"] < by_split.mean() - 2 * row["split_standard_error"]


def test_the_paired_test_of_one_split_is_the_exact_sign_test_over_samples(tmp_path):
    from scipy.stats import binomtest

    run = sweep(tmp_path, realizations=1)
    right = run.residuals().argmin("class").to_numpy() == TEST[1][:, None]
    wins, losses = (right[:, 0] > right[:, 2]).sum(), (right[:, 0] < right[:, 2]).sum()
    compared = crdask.reduce(tmp_path, compare=("nsc:rank=2", "ridge:eps=0.1")).table("comparison")
    assert compared["difference"].item() == pytest.approx((wins - losses) / len(right))
    assert compared["p_value"].item() == pytest.approx(binomtest(wins, wins + losses).pvalue)


def test_unseen_labels_count_as_wrong(tmp_path):
    test = np.vstack([TRAIN[0][:6], TEST[0][:4]]), np.array([*TRAIN[1][:6], 7, 7, 7, 7])
    run = sweep(tmp_path, test=test, group="none", candidate="lasso:eps=0.001", realizations=1)
    assert run.summary["chosen"]["test"] == 0.6
    assert run.summary["chosen"]["kappa"] == pytest.approx(
        cohen_kappa_score(test[1], run.residuals()[:, 0].argmin("class"))
    )
    notes = " ".join(run.summary["notes"])
    assert "4 samples have a label that the training data lacks ('7')" in notes


def test_one_training_sample_of_each_class_still_classifies(tmp_path):
    run = sweep(tmp_path, train_per_class=1, candidate=())
    assert run.results["validation_accuracy"].isna().all()
    assert run.results["test_accuracy"].notna().all()
    assert run.weights.query("method == 'stack'")["weight"].nunique() == 1


def test_a_filling_subspace_is_left_out_only_where_it_fills(tmp_path):
    flags = {"train_per_class": [6, 13], "resamples": 1, "realizations": 1}
    run = sweep(tmp_path, candidate=["nsc", "ridge"], **flags)
    assert run.results.query("method == 'nsc'")["train_size"].tolist() == [6]
    assert any("only rounding noise" in note for note in run.summary["notes"])
