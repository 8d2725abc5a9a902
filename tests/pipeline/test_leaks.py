"""Nothing that is learned may owe anything to test samples, or to the samples it is judged on."""

import numpy as np
import pandas as pd
import pytest
from synthetic import subspace_data

import crdask

TRAIN = subspace_data((25, 20, 15), seed=0)
TEST = subspace_data((20, 20, 20), seed=1)
QUICK = {"report": False, "quiet": True}
LEARNED = ["projection", "scale", "method", "realization", "lambda", "validation_accuracy"]


def what_was_learned(run):
    chosen = run.summary["chosen"]
    tables = [
        run.weights,
        run.results[LEARNED],
        run.table("best_phi")[["method", "realization"]],
        run.table("fusion")["validation_accuracy"].to_frame(),
        run.paths.query("split == 'validation'"),
    ]
    choices = [chosen[key] for key in ("setting", "method", "realization", "best_candidate")]
    return tables, [*choices, [found["setting"] for found in run.summary["fewest_measurements"]]]


@pytest.mark.parametrize(
    "flags", [{}, {"validation_per_class": 6, "metric": "balanced", "noise": "10dB"}]
)
def test_replacing_test_labels_or_features_changes_nothing_that_is_learned(flags, tmp_path):
    random = np.random.RandomState(0)
    tests = [
        TEST,
        (TEST[0], random.permutation(TEST[1])),
        (random.lognormal(0, 3, (33, 24)), TEST[1][:33]),
    ]
    study = {
        "projection": ["gaussian", "pca"],
        "dim": [6, 12],
        "realizations": 2,
        "target_accuracy": 0.5,
    }
    pool = ["nsc:rank=2,3", "ridge:kernel=rbf,omega=within", "lasso:eps=0.1"]
    runs = [
        crdask.sweep(
            train=TRAIN, test=test, candidate=pool, out=tmp_path / str(n), **study, **flags, **QUICK
        )
        for n, test in enumerate(tests)
    ]
    tables, choices = what_was_learned(runs[0])
    for other in runs[1:]:
        assert not other.results["test_accuracy"].equals(runs[0].results["test_accuracy"])
        assert what_was_learned(other)[1] == choices
        for mine, theirs in zip(tables, what_was_learned(other)[0], strict=True):
            pd.testing.assert_frame_equal(mine, theirs, check_exact=True)


@pytest.mark.parametrize(
    "flags",
    [
        {"projection": "lda"},
        {"projection": "pca", "dim": 20, "scale": "standard"},
        {"dim": 40, "realizations": 3},
        {"scale": "standard", "resamples": 1},
    ],
)
@pytest.mark.parametrize("copies", [1, 2])
def test_random_labels_validate_at_chance(flags, copies, tmp_path):
    """With more features than samples, any step that saw its held-out rows would fit them."""
    random = np.random.RandomState(0)
    samples, labels = random.standard_normal((200, 300)), np.arange(200) % 4
    train = np.tile(samples, (copies, 1)), np.tile(labels, copies)
    pool = [
        "nsc:rank=2",
        "ridge:omega=within,tikhonov=confidence",
        "ridge:kernel=rbf,landmarks=50",
        "ridge:omega=forest,kernel=manhattan",
        "ridge:omega=between",
        "knn",
        "ridge:kernel=rbf,rule=sum",
        "nsc:omega=within,kernel=rbf,eps=0.03",
        "lasso:eps=0.2",
    ]
    test = random.standard_normal((8, 300)), labels[:8]
    run = crdask.sweep(train=train, test=test, candidate=pool, out=tmp_path, **flags, **QUICK)
    assert run.methods["validation_accuracy"].between(0.14, 0.36).all()


def test_each_splits_figure_comes_from_its_own_choice(tmp_path):
    run = crdask.sweep(
        train=TRAIN,
        dim=[4, 5, 6, 7],
        realizations=2,
        candidate="ridge:eps=0.01,0.1,1",
        out=tmp_path,
        **QUICK,
    )
    means = run.results.groupby(["resample", "dim", "method"], sort=False).mean(numeric_only=True)
    stacks = means.xs("stack", level="method")
    own = stacks.loc[stacks["validation_accuracy"].round(9).groupby("resample").idxmax()]
    assert own.index.get_level_values("dim").nunique() > 1
    assert run.summary["chosen"]["test"] == pytest.approx(own["test_accuracy"].mean())
