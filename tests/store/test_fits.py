"""An exported model holds its fits, and they are safe to open."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from synthetic import clusters, faces, subspace_data, waves

import crdask
from crdask import CRBoostClassifier
from crdask.files.local import LocalFolder
from crdask.methods.dictionary import Dictionary, Queries, QueryTransform
from crdask.methods.families.ridge import SumScorer
from crdask.methods.families.subspace import Subspaces
from crdask.methods.linalg.axes import Axes
from crdask.methods.pool import Pool
from crdask.methods.registry import parse_candidates
from crdask.preprocessing.scaling import Scaling
from crdask.store.model import fits
from crdask.store.model.exported import ExportedModel
from crdask.store.model.folder import ModelFolder
from crdask.store.model.packing import NotPackable, Packer, Unpacker
from crdask.views.components import Components
from crdask.views.patches import Patches
from crdask.views.ranks import Ranks

X, Y = subspace_data((12, 12, 12))
NEW, _ = subspace_data((4, 4, 4), seed=1)
FACES, _ = faces(1, seed=1)
FAMILIES = [
    *("nsc:rank=2", "nsc:kernel=rbf,eps=0.1", "nsc:omega=covariance,eps=0.1", "ls", "procrc"),
    *("ridge", "ridge:rule=sum", "ridge:kernel=rbf", "ridge:rule=regularised", "nrc", "omp"),
    *("ridge:omega=between,kernel=manhattan,rule=sum", "ridge:kernel=rbf,landmarks=9"),
    *("lasso", "enet:kernel=rbf", "ridge:omega=within,kernel=rbf,neighbours=8"),
]


def forbid_learning(monkeypatch):
    def refuse(*_):
        raise AssertionError("loading has fitted something")

    for owner, name in [(Pool, "fitted"), (Scaling, "fitted"), (Patches, "fit")]:
        monkeypatch.setattr(owner, name, refuse)
    for view in (Components, Ranks):
        monkeypatch.setattr(view, "fit", refuse)


@pytest.mark.parametrize("spelling", FAMILIES)
@pytest.mark.parametrize("n_features", [6, 60])
def test_a_packed_scorer_gives_the_same_scores(spelling, n_features):
    samples, labels = subspace_data((12, 12, 12), n_features)
    (candidate,) = parse_candidates(spelling)
    scorer = candidate.method.fit(Dictionary.of(samples, labels, 3))
    packer = Packer(fits.CLASSES, {}, {Subspaces: Subspaces.trimmed})
    packed = packer.pack({"learned": candidate.method.learned(scorer)})
    again = candidate.method.scorer_of(Unpacker(packed, fits.CLASSES).get("learned", {}))
    queries = samples[::5] + 0.1
    np.testing.assert_allclose(again(Queries.of(queries)), scorer(Queries.of(queries)), atol=1e-9)


POOL = ["nsc:rank=2", "ridge:kernel=rbf,rule=sum", "lasso"]
CASES = {
    "table": ({"views": ["raw", "ranks"]}, X, Y, NEW),
    "projected": ({"views": "raw", "dim": 8, "impute": True}, X, Y, NEW),
    "images": ({"views": ["hog", "patches:filters=8,components=9"]}, *faces(4), FACES),
}


@pytest.mark.parametrize("name", CASES)
def test_loading_fits_nothing_and_gives_the_same_probabilities(name, tmp_path, monkeypatch):
    options, samples, labels, new = CASES[name]
    model = CRBoostClassifier(POOL, **options).fit(samples, labels)
    model.save(tmp_path)
    forbid_learning(monkeypatch)
    loaded = crdask.load_model(tmp_path)
    np.testing.assert_allclose(loaded.predict_proba(new), model.predict_proba(new), atol=1e-10)


def test_a_model_of_signals_fits_no_candidate(tmp_path, monkeypatch):
    signals, labels = waves([40] * 12)
    model = CRBoostClassifier("ridge:rule=sum", views="hydra:filters=32", kind="signal")
    model.fit(signals, labels).save(tmp_path)
    forbid_learning(monkeypatch)
    np.testing.assert_allclose(
        crdask.load_model(tmp_path).predict_proba(signals), model.predict_proba(signals)
    )


def test_an_update_stores_the_fits_of_the_grown_dictionary(tmp_path, monkeypatch):
    CRBoostClassifier(POOL, views=["raw", "ranks"]).fit(X, Y).save(tmp_path / "old")
    grown = crdask.load_model(tmp_path / "old").add(NEW[:2], [0, 1])
    crdask.update(tmp_path / "old", add=(NEW[:2], [0, 1]), out=tmp_path / "new")
    forbid_learning(monkeypatch)
    found = crdask.load_model(tmp_path / "new").predict_proba(NEW)
    np.testing.assert_allclose(found, grown.predict_proba(NEW), atol=1e-10)


def test_a_users_own_candidate_is_fitted_again_beside_the_stored_ones(tmp_path):
    model = CRBoostClassifier(["nsc:rank=2", "paced:Centroids", "ridge:eps=0.03"], views="raw")
    model.fit(*clusters((8, 8, 8), noise=2))
    new, _ = clusters((4, 4, 4), noise=2, seed=1)
    assert model.weights_[1] and model.weights_[[0, 2]].any()
    model.save(tmp_path)
    loaded = crdask.load_model(tmp_path, trust="paced:Centroids")
    np.testing.assert_allclose(loaded.predict_proba(new), model.predict_proba(new), atol=1e-10)


def test_another_versions_fits_are_passed_over_until_an_export_replaces_them(tmp_path, monkeypatch):
    model = CRBoostClassifier(POOL, views="raw").fit(X, Y)
    with monkeypatch.context() as older:
        older.setattr(fits, "__version__", "0.2.9")
        older.setattr(Packer, "accepts", lambda *_: False)
        model.save(tmp_path / "old")
    expected = model.predict_proba(NEW)
    np.testing.assert_allclose(crdask.load_model(tmp_path / "old").predict_proba(NEW), expected)
    for _ in range(2):  # the second export knows the first for a copy, and replaces it
        crdask.export(tmp_path / "old", tmp_path / "new")
    forbid_learning(monkeypatch)
    np.testing.assert_allclose(crdask.load_model(tmp_path / "new").predict_proba(NEW), expected)


def with_header(change):
    """Return the bytes of a small scorer, whose JSON `change` has edited."""
    packed = Packer(fits.CLASSES, {}, {}).pack({"it": SumScorer(QueryTransform(), np.eye(2))})
    length = int.from_bytes(packed[:8].tobytes(), "little")
    header = json.loads(packed[8 : 8 + length].tobytes())
    change(header["nodes"])
    text = json.dumps(header).encode().ljust(1024 - 8)
    content = len(text).to_bytes(8, "little") + text + packed[-64:].tobytes()
    return np.frombuffer(content, np.uint8)


@pytest.mark.parametrize(
    "change",
    [
        lambda nodes: nodes[2].update({"class": "Popen"}),
        lambda nodes: nodes[2].update({"class": "os.system"}),
        lambda nodes: nodes[2]["fields"].update({"__class__": 1}),
        lambda nodes: nodes[2]["fields"].update({"lens": [2]}),
        lambda nodes: nodes[1].update({"array": [0, "|O", [2, 2], "C"]}),
        lambda nodes: nodes[1].update({"array": [0, "<f8", [200, 2], "C"]}),
    ],
)
def test_bytes_that_name_other_code_or_other_memory_are_refused(change):
    untouched = Unpacker(with_header(lambda nodes: None), fits.CLASSES).get("it", {})
    assert np.array_equal(untouched.matrix, np.eye(2))
    with pytest.raises(ValueError):
        Unpacker(with_header(change), fits.CLASSES).get("it", {})


def test_only_the_listed_classes_are_packed():
    @dataclass
    class Other:
        value: int

    for value in (Other(1), [print], np.array([None])):
        with pytest.raises(NotPackable):
            Packer(fits.CLASSES, {}, {}).pack({"it": value})


def test_arrays_that_disagree_are_refused_before_a_kernel_reads_them(tmp_path):
    axes = (Axes(np.ones(1), np.ones((4, 3))),) * 2
    distance = Subspaces(QueryTransform(), axes, ranks=np.array([3, 3])).distance()
    with pytest.raises(ValueError, match="columns"):
        distance(Queries.of(np.ones((1, 4))))

    CRBoostClassifier("ridge", views="patches:filters=8").fit(*faces(4)).save(tmp_path)
    folder = LocalFolder(str(tmp_path))
    model = ExportedModel.open(folder).trusting(()).read()
    model.arrays["learned_filters_0"] = np.ones((900, 8), np.float32)
    ModelFolder(folder).save(model)
    with pytest.raises(ValueError, match="reshape"):
        crdask.load_model(tmp_path)
