"""Views, from the plan through the store to prediction and the estimators."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import rankdata
from sklearn.datasets import load_digits
from synthetic import subspace_data

import crdask
from crdask.report.findings import Findings
from crdask.report.sections.provenance import job_file
from crdask.views.hog import HOG

DIGITS = load_digits()
TRAIN, TEST = ((DIGITS.images[part], DIGITS.target[part]) for part in (slice(120), slice(120, 220)))
POOL = ["nsc:rank=2", "ridge:eps=0.1"]
VIEWS = ["raw", "hog", "patches"]
QUICK = {"report": False, "quiet": True}


def sweep(out, **flags):
    study = {"train": TRAIN, "test": TEST, "candidate": POOL, "combiner": "stack"}
    return crdask.sweep(**study | QUICK | flags, out=out)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return sweep(tmp_path_factory.mktemp("views"), view=VIEWS, report=True)


@pytest.mark.parametrize(
    ("flags", "views"),
    [
        ({}, {"raw", "ranks", "all"}),
        ({"candidate": "ridge"}, {"raw"}),
        ({"dim": 5}, {"raw"}),
        ({"noise": 0.1}, {"raw"}),
        ({"dim": 5, "view": "auto"}, {"raw", "ranks", "all"}),
        ({"candidate": "ridge@ranks"}, {"ranks"}),
    ],
)
def test_auto_is_the_default_unless_the_job_studies_methods_or_a_sensor(flags, views, tmp_path):
    train, test = (subspace_data([6, 6], n_features=8, seed=seed) for seed in (0, 1))
    run = sweep(
        tmp_path, **{"train": train, "test": test, "candidate": (), "realizations": 1} | flags
    )
    assert set(run.methods["view"]) == views


def test_methods_are_spelt_with_their_views_and_blended_within_and_over_them(run):
    views = run.methods.set_index("method")["view"]
    assert views[["ridge:eps=0.1", "ridge:eps=0.1@hog", "stack@hog", "stack"]].tolist() == [
        "raw",
        "hog",
        "hog",
        "all",
    ]
    assert set(run.weights.query("method == 'stack@hog'")["view"]) == {"hog"}
    assert set(run.weights.query("method == 'stack'")["view"]) == {"raw", "hog", "patches"}


def test_the_report_shows_each_views_worth_and_its_job_repeats_the_run(run, tmp_path):
    page, tests = run.folder.get("report.html").decode(), run.methods.set_index("method")
    table = page[page.index('id="views-table"') :].partition("</table>")[0]
    for view in ("raw", "hog", "patches"):
        assert f">{100 * tests.loc[f'stack@{view}', 'test_accuracy']:.0f}<" in table
    (tmp_path / "job.toml").write_text(job_file(Findings(run)))
    again = crdask.sweep(
        tmp_path / "job.toml", train=TRAIN, test=TEST, out=tmp_path / "run", **QUICK
    )
    pd.testing.assert_frame_equal(again.results, run.results)


def test_a_views_scores_are_those_of_its_features(tmp_path):
    samples, labels = subspace_data([12, 12], n_features=6)
    study = {"train": (samples, labels), "test": (samples[:5], labels[:5]), "scale": "centre"}
    study["group"] = "none"
    viewed = sweep(tmp_path / "view", view="ranks", **study)
    ranks = rankdata(samples, axis=0)
    by_hand = sweep(
        tmp_path / "raw", **study | {"train": (ranks, labels), "test": (ranks[:5], labels[:5])}
    )
    for split in ("validation", "test"):
        np.testing.assert_allclose(viewed.residuals(split), by_hand.residuals(split), atol=1e-5)


def test_adding_a_view_computes_only_that_view_and_equals_a_fresh_run(run, tmp_path):
    sweep(tmp_path, view="hog")
    assert sweep(tmp_path, view=["raw", "hog"]).summary["blocks"]["computed"] == 4
    grown = sweep(tmp_path, view=VIEWS)
    assert grown.summary["blocks"] == {"computed": 4, "reused": 8, "failed": 0}
    pd.testing.assert_frame_equal(grown.results, run.results)
    sweep(tmp_path)
    earlier = crdask.reduce(tmp_path, candidate=[f"{name}@hog" for name in POOL])
    tests = [each.methods.set_index("method")["test_accuracy"] for each in (earlier, run)]
    assert tests[0]["stack"] == tests[1]["stack@hog"]


def test_a_stored_view_sees_each_used_sample_once(tmp_path, monkeypatch):
    seen, fit = [], HOG.fit

    def counting(self, *arguments):
        transform = fit(self, *arguments)
        return lambda batch: seen.append(len(batch.values)) or transform(batch)

    expected = sweep(
        tmp_path / "plain", view="hog", train_per_class=4, test_per_class=3, resamples=1
    )
    monkeypatch.setattr(HOG, "stored", True)
    monkeypatch.setattr(HOG, "fit", counting)
    flags = {"view": "hog", "train_per_class": 4, "test_per_class": 3, "resamples": 1}
    assert sweep(tmp_path / "run", **flags).results.equals(expected.results)
    sweep(tmp_path / "run", **flags, dim=9, realizations=2)
    crdask.export(tmp_path / "run", tmp_path / "model", rows="split")
    crdask.load_model(tmp_path / "model")
    assert sum(seen) == 70


def test_predict_the_export_and_the_estimator_all_give_the_sweeps_model(run, tmp_path):
    crdask.export(run.path, tmp_path / "model")
    fitted = crdask.CRBoostClassifier(POOL, views=VIEWS).fit(*TRAIN)
    assert fitted.score(*TEST) == pytest.approx(run.summary["chosen"]["test"])
    expected = fitted.predict_proba(TEST[0])
    loaded = crdask.load_model(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(TEST[0]), expected, atol=1e-4)
    for source in (run.path, tmp_path / "model"):
        crdask.predict(source, TEST[0], out=tmp_path / "labels.csv")
        found = pd.read_csv(tmp_path / "labels.csv")["confidence"]
        np.testing.assert_allclose(found, expected.max(axis=1), atol=1e-4)


def test_the_estimator_takes_paths_as_it_takes_a_stack(tmp_path):
    stack, paths = np.uint8(15 * TRAIN[0][:40]), [tmp_path / f"{n}.png" for n in range(40)]
    for pixels, path in zip(stack, paths, strict=True):
        Image.fromarray(pixels).save(path)
    models = [
        crdask.CRBoostClassifier(POOL, views="hog").fit(X, TRAIN[1][:40]) for X in (stack, paths)
    ]
    np.testing.assert_array_equal(models[0].predict_proba(paths), models[1].predict_proba(stack))


def test_with_shuffled_labels_every_view_stays_at_chance(tmp_path):
    labels = np.random.RandomState(0).permutation(400) % 4
    train, test = ((DIGITS.images[part], labels[part]) for part in (slice(200), slice(200, 400)))
    table = sweep(tmp_path, train=train, test=test, view="auto").methods
    assert table[["validation_accuracy", "test_accuracy"]].stack().between(0.14, 0.36).all()


def test_a_sentinel_does_not_spoil_a_table(tmp_path):
    random = np.random.RandomState(0)
    labels = np.arange(300) % 2
    samples = random.standard_normal((300, 6)) + labels[:, None]
    spoiled = np.where(random.uniform(size=samples.shape) < 0.03, -9999, samples)
    model = crdask.CRBoostClassifier().fit(spoiled[:150], labels[:150])
    assert model.score(spoiled[150:], labels[150:]) > 0.8


def test_a_users_transformer_is_a_view_that_a_model_must_be_trusted_to_run(tmp_path):
    view = "sklearn.decomposition:PCA:n_components=12"
    run = sweep(tmp_path / "run", view=view, dim=8, realizations=2)
    assert f"ridge:eps=0.1@{view}" in set(run.methods["method"])
    with pytest.raises(crdask.InputError, match=r"--trust sklearn\.decomposition:PCA"):
        crdask.load_model(run.path)
    assert crdask.load_model(run.path, trust="sklearn.decomposition:PCA").score(*TEST) > 0.6


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"view": "hogg"}, "did you mean 'hog'"),
        ({"view": "window"}, "needs the pixels of a scene"),
        ({"view": "hog", "phi": np.ones((3, 64))}, "takes no other --view"),
        ({"combiner": "stack@hog"}, "needs --view hog"),
        ({"holdout": "blocks"}, "is for a scene"),
    ],
)
def test_a_view_that_cannot_work_is_refused_before_anything_is_written(flags, message, tmp_path):
    with pytest.raises(crdask.InputError, match=message):
        sweep(tmp_path, **flags)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_real_encoder_lifts_photographs_on_workers_and_in_an_export(real_data, tmp_path):
    pytest.importorskip("transformers")
    flags = {"train_per_class": 8, "test_per_class": 8, "view": ["hog", "encoder"], "test": None}
    run = sweep(tmp_path / "run", train=real_data / "flowers", scheduler="processes", **flags)
    worth = {each["view"]: each["test"] for each in run.summary["views"]}
    assert worth["encoder"] > 0.8 > worth["hog"]
    crdask.export(run.path, tmp_path / "model", rows="split")
    paths = sorted(real_data.glob("flowers/test/*/*"))[::35]
    truth = [path.parent.name for path in paths]
    assert crdask.load_model(tmp_path / "model").score(paths, truth) >= 0.7


@pytest.mark.parametrize(("sizes", "narrow"), [([2], False), ([2, 4], True)])
def test_the_largest_training_set_settles_a_jobs_views(sizes, narrow, tmp_path, monkeypatch):
    monkeypatch.setattr("crdask.thresholds.MAX_EXACT_ATOMS", 30)
    monkeypatch.setattr("crdask.data.kinds.image.VIEWS", [])
    monkeypatch.setattr("crdask.data.kinds.image.VIEWS_OF_MANY", ["hog:components=9"])
    methods = sweep(tmp_path, view="auto", train_per_class=sizes).methods
    assert methods["train_size"].nunique() == len(sizes)
    assert set(methods["view"]) == {"hog:components=9" if narrow else "raw"}
