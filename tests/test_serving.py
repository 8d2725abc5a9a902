"""A loaded model in a service: light to import, given bytes, and called from many threads."""

import copy
import io
import json
import pickle
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import pytest
import tifffile
from PIL import Image
from sklearn.base import BaseEstimator, clone, is_classifier
from synthetic import faces, subspace_data
from threadpoolctl import threadpool_info, threadpool_limits

import crdask
from benchmarks.serving import guides_service, post
from crdask import CRBoostClassifier, InputError
from crdask.methods.pool import Pool

X, Y = faces(5)
NEW, _ = faces(2, seed=1)
POOL = ["nsc:rank=2", "ridge:kernel=rbf,rule=sum", "lasso"]


def encoded(pixels, file_format="PNG", **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, file_format, **options)
    return buffer.getvalue()


FILES = [encoded(image) for image in NEW]


@pytest.fixture(scope="module")
def fitted():
    return CRBoostClassifier(POOL, views=["raw", "hog", "patches:filters=8"]).fit(X, Y)


@pytest.fixture(scope="module")
def folder(fitted, tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "model"
    fitted.save(path)
    return path


@pytest.fixture(params=["fitted", "loaded"])
def model(request, fitted, folder):
    return fitted if request.param == "fitted" else crdask.load_model(folder)


def test_an_image_may_be_bytes_or_an_open_file_alone_or_in_a_list(model, tmp_path):
    expected = model.predict_proba(NEW[:3])
    written = io.BytesIO()
    written.write(FILES[0])  # and so stands at its end
    (tmp_path / "first.png").write_bytes(FILES[0])
    with (tmp_path / "first.png").open("rb") as file:
        for alone in (FILES[0], bytearray(FILES[0]), memoryview(FILES[0]), written, file):
            np.testing.assert_allclose(model.predict_proba(alone), expected[:1], atol=1e-9)
        for listed in (FILES[:3], tuple(FILES[:3]), [file, io.BytesIO(FILES[1]), NEW[2]]):
            np.testing.assert_allclose(model.predict_proba(listed), expected, atol=1e-9)


def test_bytes_are_read_as_their_file_would_be(model, tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    large = np.dstack([np.kron(NEW[0], np.ones((3, 4), np.uint8))] * 3)
    planes = io.BytesIO()  # a TIFF that only GDAL decodes
    tifffile.imwrite(planes, np.moveaxis(large, 2, 0), photometric="rgb", planarconfig="separate")
    for name, content in [
        ("a.jpg", encoded(large, "JPEG", exif=turned)),
        ("a.tif", planes.getvalue()),
    ]:
        (tmp_path / name).write_bytes(content)
        assert np.array_equal(model.predict_proba(content), model.predict_proba([tmp_path / name]))


def test_an_estimator_learns_from_bytes():
    from_bytes = CRBoostClassifier("ridge", views="raw").fit(list(map(encoded, X)), Y)
    from_arrays = CRBoostClassifier("ridge", views="raw").fit(X, Y)
    assert np.array_equal(from_bytes.predict_proba(FILES), from_arrays.predict_proba(NEW))


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (np.random.RandomState(0).bytes(60_000), "is not an image"),
        (b"", "is empty"),
        (b"<!DOCTYPE html><title>Not found</title>", "HTML"),
        (encoded(NEW[0], "JPEG")[:-60], "truncated"),
        ([FILES[0], b"no image"], "image 2 of"),
        (io.StringIO("text"), 'open it with "rb"'),
    ],
    ids=range(6),
)
def test_bytes_that_are_no_image_get_a_short_error(model, given, said):
    with pytest.raises(InputError, match=said) as raised:
        model.predict(given)
    assert len(str(raised.value)) < 200


@pytest.mark.parametrize(
    "given",
    [FILES[0], dict.fromkeys(range(9000)), np.arange(900.0), [["ab " * 9000] * 24], [[1], [1, 2]]],
    ids=range(5),
)
def test_a_table_estimator_does_not_repeat_what_it_refuses(given):
    model = crdask.CollaborativeClassifier().fit(*subspace_data((5, 5)))
    with pytest.raises(InputError) as raised:
        model.predict(given)
    assert len(str(raised.value)) < 250


def blas_threads():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


def test_threads_get_the_same_answers_and_leave_the_process_as_it_was(folder, fitted, monkeypatch):
    model, during, score = crdask.load_model(folder), [], Pool.score
    barrier = threading.Barrier(len(FILES))

    def watched_score(*arguments):
        if threading.current_thread().name.endswith("_0"):
            during.extend(blas_threads())
        return score(*arguments)

    def answers(content):
        barrier.wait()
        return [model.predict_proba(content)[0] for _ in range(3)], model.rejected(content, 0.2)[0]

    expected = fitted.predict_proba(NEW), fitted.rejected(NEW, 0.2)
    monkeypatch.setattr(Pool, "score", watched_score)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(len(FILES)) as pool:
        before = blas_threads(), list(warnings.filters)
        probabilities, rejected = zip(*pool.map(answers, FILES), strict=True)
        assert (blas_threads(), warnings.filters) == before
    assert set(during) == {1}
    np.testing.assert_allclose(np.swapaxes(probabilities, 0, 1), [expected[0]] * 3, atol=1e-9)
    assert np.array_equal(rejected, expected[1])


@pytest.mark.parametrize(
    "use",
    [
        lambda model: isinstance(model, BaseEstimator),
        is_classifier,
        lambda model: clone(model).get_params() == model.get_params(),
        lambda model: repr(model).startswith("CRBoostClassifier(candidates="),
        lambda model: "explain" in dir(model),
        lambda model: type(pickle.loads(pickle.dumps(model))) is CRBoostClassifier,
        lambda model: np.array_equal(copy.deepcopy(model).predict(NEW), model.predict(NEW)),
        lambda model: not hasattr(model, "feature_names_in_"),
    ],
)
def test_a_loaded_model_is_an_estimator_to_whatever_asks(folder, use):
    model = crdask.load_model(folder)
    model.n_jobs = 2
    assert use(model)
    assert model.get_params()["n_jobs"] == 2
    assert type(model) is CRBoostClassifier


FIRST_CALLS = """
import sys
from concurrent.futures import ThreadPoolExecutor
import crdask
model = crdask.load_model(sys.argv[1])
content = sys.stdin.buffer.read()
print(*ThreadPoolExecutor(8).map(lambda _: model.predict(content)[0], range(8)))
print(*{name.partition(".")[0] for name in sys.modules})
"""


def test_a_new_process_answers_many_first_calls_without_the_heavy_libraries(folder, fitted):
    command = [sys.executable, "-c", FIRST_CALLS, folder]
    output = subprocess.run(command, input=FILES[3], stdout=subprocess.PIPE, check=True).stdout
    labels, imported = (line.split() for line in output.decode().splitlines())
    assert labels == [str(fitted.predict(NEW)[3])] * 8
    assert "numpy" in imported
    assert not {"sklearn", "pandas", "dask", "zarr", "matplotlib", "joblib"} & set(imported)


@pytest.mark.slow
def test_the_guides_service_answers_many_clients_and_survives_bad_requests(folder, fitted):
    def ask(content):
        with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
            status, body = post(connection, content)
        return status, json.loads(body)

    with guides_service(folder.parent) as port, ThreadPoolExecutor(4) as pool:
        (status, refusal), *answers = pool.map(ask, [b"no image", *FILES])
        with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
            connection.request("POST", "/", headers={"Content-Length": str(10**9)})
            assert connection.getresponse().status == 400
        assert ask(FILES[0]) == answers[0]
    assert status == 400 and "is not an image" in refusal["error"]
    expected = zip(fitted.predict(NEW), fitted.predict_proba(NEW).max(axis=1), strict=True)
    assert answers == [
        (200, {"label": label, "confidence": pytest.approx(confidence, abs=1e-3)})
        for label, confidence in expected
    ]
