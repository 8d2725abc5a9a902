"""No command replaces the user's work without --overwrite, and none needs it otherwise."""

import json
import shutil
from itertools import count
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
import zarr
from synthetic import subspace_data

import crdask
from crdask import InputError
from crdask.config.options import PredictJob, ReduceJob
from crdask.files import open_folder
from crdask.files.local import LocalFolder
from crdask.files.locks import LEASE
from crdask.pipeline.predict import job as predict_job
from crdask.pipeline.reduce.job import reduce_run
from crdask.store.manifest import OutputFile

X, Y = subspace_data((10, 10, 10, 10))
LOCAL = {"quiet": True, "scheduler": "sync"}
FLAGS = LOCAL | {"candidate": "ridge", "combiner": "tuned", "resamples": 1, "report": False}
RELEASED = Path(__file__).parents[1] / "store"


def sweep(out, **flags):
    return crdask.sweep(out=out, **FLAGS | {"train": (X[Y < 3], Y[Y < 3])} | flags)


def files_in(location):
    folder = open_folder(location)
    return {key: folder.get(key) for key in folder.sizes()}


def append_to(path):
    path.write_bytes(path.read_bytes() + b"my note\n")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    crdask.export(sweep(folder / "run").path, folder / "model")
    return folder


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original / "run", tmp_path / "run")


@pytest.fixture
def model(original, tmp_path):
    return shutil.copytree(original / "model", tmp_path / "model")


class Killed(BaseException):
    pass


@pytest.fixture
def killed_after(monkeypatch):
    """Returns whether a job was stopped for good after so many writes and deletions."""

    def run_job(n_steps, job):
        steps = count()

        def counted(change):
            def step(folder, key, *content):
                if not key.startswith(LEASE) and next(steps) >= n_steps:
                    raise Killed
                change(folder, key, *content)

            return step

        with monkeypatch.context() as patch:
            patch.setattr(LocalFolder, "put", counted(LocalFolder.put))
            patch.setattr(LocalFolder, "delete", counted(LocalFolder.delete))
            try:
                job()
            except Killed:
                return True
        return False

    return run_job


@pytest.mark.parametrize("name", ["mistakes.csv", "predictions.csv", "summary.json"])
def test_an_edited_output_stops_a_sweep_and_a_reduce_before_any_work(run, name):
    if name == "summary.json":
        (run / name).write_text(json.dumps(json.loads((run / name).read_text()) | {"note": "mine"}))
    else:
        append_to(run / name)
    before = files_in(run)
    for job in (lambda: sweep(run, candidate="nsc:rank=2"), lambda: crdask.reduce(run, **LOCAL)):
        with pytest.raises(InputError, match=f"{name} exists.*--overwrite"):
            job()
    assert files_in(run) == before
    assert "overwrite" not in sweep(run, overwrite=True).summary["job"]
    assert b'note"' not in (run / name).read_bytes()
    assert b"my note" not in (run / name).read_bytes()
    sweep(run)


def test_an_edited_file_that_a_job_does_not_write_needs_no_flag_and_is_kept(run):
    def reduce(report):
        files = {"methods.tex": b"table", "figures/paths.pdf": b"figure"}
        reduce_run(run, ReduceJob(**LOCAL, report=report), lambda *_: files)

    reduce(report=True)
    append_to(run / "methods.tex")
    reduce(report=False)
    assert not (run / "figures").exists()
    with pytest.raises(InputError, match=r"methods\.tex exists, and has changed"):
        reduce(report=True)
    assert (run / "methods.tex").read_bytes() == b"tablemy note\n"


def test_a_released_run_needs_the_flag_only_once_it_is_edited(tmp_path):
    for name in ("unchanged", "edited"):
        shutil.copytree(RELEASED / "format-1/run", tmp_path / name)
    assert "results.csv" in crdask.reduce(tmp_path / "unchanged", **LOCAL).summary["files"]
    append_to(tmp_path / "edited/weights.csv")
    with pytest.raises(InputError, match=r"weights\.csv exists, and has changed"):
        crdask.reduce(tmp_path / "edited", **LOCAL)


@pytest.mark.parametrize("n_steps", [1, 2, 3, 4, 9])
def test_a_killed_reduce_resumes_in_its_other_folder(original, tmp_path, killed_after, n_steps):
    def reduce(**flags):
        return crdask.reduce(original / "run", out=tmp_path, **LOCAL | flags)

    assert killed_after(n_steps, reduce)
    reduce()
    assert killed_after(n_steps, lambda: reduce(metric="balanced", combiner="stack"))
    written = reduce().summary["files"]
    assert written == crdask.open_run(original / "run").summary["files"]


def test_reduce_writes_among_other_files_only_when_told_to(original, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"holds other files \(notes.txt\).*--overwrite"):
        crdask.reduce(original / "run", out=tmp_path, **LOCAL)
    crdask.reduce(original / "run", out=tmp_path, overwrite=True, **LOCAL)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("has_journal", [True, False])
@pytest.mark.parametrize("edit", ["label", "new array", "attribute"])
def test_corrections_in_zarr_are_replaced_only_with_the_flag(model, tmp_path, edit, has_journal):
    out = tmp_path / "labels.zarr"
    crdask.predict(model, X, out=out, **LOCAL)
    written = files_in(out)
    if not has_journal:  # as version 0.2.0 left it
        (tmp_path / ".labels.zarr.crdask").unlink()
    group = zarr.open_group(out)
    if edit == "label":
        group["label"][0] = (group["label"][0] + 1) % 3
    elif edit == "new array":
        group.create_array("checked", data=np.ones(len(X), bool))
    else:
        group.attrs["checked by"] = "me"
    edited = files_in(out)
    with pytest.raises(InputError, match=r"labels\.zarr has changed.*--overwrite"):
        crdask.predict(model, X, out=out, **LOCAL)
    assert files_in(out) == edited
    assert crdask.predict(model, X, out=out, overwrite=True, **LOCAL)["reused"] == 0
    assert files_in(out) == written


def test_any_array_of_the_predictions_is_guarded(model, tmp_path):
    out = tmp_path / "labels.zarr"
    crdask.predict(model, X, out=out, **LOCAL)
    zarr.open_group(out)["confidence"][3] = 0.5
    with pytest.raises(InputError, match=r"at confidence/c\.0"):
        crdask.predict(model, X, out=out, **LOCAL)


def test_unchanged_predictions_with_no_journal_need_no_flag(model, tmp_path):
    out, samples = tmp_path / "labels.zarr", np.vstack([X, np.full(24, np.nan)])
    for data in (samples, X, X[:5]):
        assert crdask.predict(model, data, out=out, **LOCAL)["samples"] == len(data)
        (tmp_path / ".labels.zarr.crdask").unlink()


@pytest.mark.parametrize(
    "name", ["labels.csv", pytest.param("labels.zarr", marks=pytest.mark.slow)]
)
def test_a_predict_killed_at_any_step_resumes(model, tmp_path, killed_after, name):
    def predict(data):
        return crdask.predict(model, data, out=tmp_path / name, **LOCAL)

    predict(X)
    for n_steps in count():
        if not killed_after(n_steps, lambda: predict(X[:7])):
            break
        assert predict(X)["samples"] == len(X)
    assert n_steps > 10


def test_a_file_with_the_proof_of_version_0_2_0_needs_no_flag(tmp_path):
    (tmp_path / "labels.csv").write_bytes(b"abc")
    proof = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    (tmp_path / ".labels.csv.crdask").write_text(f"{'0' * 64}\n{proof}")
    OutputFile(open_folder(tmp_path), "labels.csv").write([b"new"])
    assert (tmp_path / "labels.csv").read_bytes() == b"new"


def test_predict_finds_its_folder_and_name_in_a_windows_path(monkeypatch):
    monkeypatch.setattr(predict_job, "open_folder", LocalFolder)
    out = predict_job._output(X, PredictJob(out=r"C:\Users\ann\labels.csv"))
    assert (out.folder.location, out.name) == (r"C:\Users\ann", "labels.csv")
    blocks = predict_job._blocks_folder(out).folder.location
    assert PureWindowsPath(blocks) == PureWindowsPath("C:/Users/ann/labels.csv.parts")
    with pytest.raises(InputError, match="is the data itself"):
        predict_job._output(r"c:\users\ann\LABELS.csv", PredictJob(out=str(out)))


def test_a_run_that_has_moved_and_grown_is_exported_over_its_own_model(run, model):
    sweep(run, candidate="nsc:rank=2")
    crdask.export(run, model, rows="split")
    assert crdask.load_model(model).candidates_ == ["nsc:rank=2"]
    crdask.export(run, model)


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_a_released_export_is_replaced_by_its_own_run(release, tmp_path):
    model = shutil.copytree(RELEASED / release / "model", tmp_path / "model")
    before = files_in(model)
    crdask.export(RELEASED / release / "run", model)
    assert files_in(model) != before


def enrol(model):
    crdask.load_model(model).add(X[Y == 3], Y[Y == 3]).save(model)


def add_one_sample(model):
    crdask.load_model(model).add(X[Y == 0][:1] + 0.1, [0]).save(model)


def fit_the_same_samples(model):
    crdask.CollaborativeClassifier().fit(X[Y < 3], Y[Y < 3]).save(model)


def export_with(**flags):
    def export(model):
        crdask.export(sweep(model.with_name("other"), **flags).path, model, overwrite=True)

    return export


def edit_the_card(model):
    card = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(card | {"sharpness": 2.0}))


CHANGES = {
    "an enrolled class": enrol,
    "a small addition": add_one_sample,
    "an estimator": fit_the_same_samples,
    "other data": export_with(train=(X[Y < 3] + 1, Y[Y < 3])),
    "another seed": export_with(seed=1),
    "other candidates": export_with(candidate="nsc:rank=2"),
    "an edited card": edit_the_card,
    "an edited array": lambda model: np.save(model / "gain.npy", np.ones(3)),
    "a note": lambda model: (model / "notes.txt").write_text("mine"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_export_replaces_any_other_model_only_with_the_flag(original, model, change):
    CHANGES[change](model)
    before = files_in(model)
    with pytest.raises(InputError, match="--overwrite"):
        crdask.export(original / "run", model)
    assert files_in(model) == before
    crdask.export(original / "run", model, overwrite=True)
    notes = {"notes.txt": b"mine"} if change == "a note" else {}
    assert files_in(model) == files_in(original / "model") | notes


@pytest.mark.parametrize("change", [{"remove": 1}, {"add": (X[:2] + 0.1, [0, 1])}])
def test_only_the_same_update_is_repeated_without_the_flag(original, model, tmp_path, change):
    out = tmp_path / "new"
    for _ in range(2):
        crdask.update(original / "model", out=out, **change)
    before = files_in(out)
    for taken in (out, model):
        with pytest.raises(InputError, match=r"holds another model.*--overwrite"):
            crdask.update(original / "model", remove=2, out=taken)
    assert files_in(out) == before
    crdask.update(original / "model", remove=2, out=out, overwrite=True)
    assert crdask.load_model(out).classes_.tolist() == [0, 1]


@pytest.mark.slow
def test_outputs_on_s3_are_guarded_alike(bucket):
    run, model, labels = (f"{bucket}/{name}" for name in ("run", "model", "labels.zarr"))
    jobs = {
        "run/mistakes.csv": lambda **flags: sweep(run, **flags),
        "model/gain.npy": lambda **flags: crdask.export(run, model, **flags),
        "labels.zarr/label/c.0": lambda **flags: crdask.predict(run, X, out=labels, **flags),
    }
    for key, job in jobs.items():
        job()
        job()
        open_folder(bucket).put(key, b"mine")
        with pytest.raises(InputError, match="--overwrite"):
            job()
        assert open_folder(bucket).get(key) == b"mine"
        job(overwrite=True)
        assert open_folder(bucket).get(key) != b"mine"
