import json

import pytest
from runs import assert_same_run, block_files

import crdask
from crdask.store.run.store import FORMAT


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 4
    path.write_bytes(content)


HARMS = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-2]),
    "flipped": flip_a_bit,
}


def files_of(store):
    """The content of all but the timings and the job's own options."""
    paths = [
        p for p in store.rglob("*") if p.is_file() and p.parent.name not in ("history", "plan")
    ]
    return {path.relative_to(store): path.read_bytes() for path in paths}


def key_of(run, pattern):
    store = run / "residuals.zarr"
    return min(store.glob(pattern)).relative_to(store).as_posix()


@pytest.mark.parametrize("harm", HARMS)
def test_a_harmed_block_is_named_left_out_and_computed_again(study, finished, undisturbed, harm):
    keys = [
        key_of(finished, "ridge_validation*/c.0.0.0.0"),
        key_of(finished, "nsc_test*/c.0.1.2.0"),
    ]
    for key in keys:
        HARMS[harm](finished / "residuals.zarr" / key)
    state = "missing" if harm == "deleted" else "damaged"
    status = crdask.status(finished)
    assert (status["complete"], status[state], status["blocks"]["done"]) == (False, keys, 34)

    reduced = crdask.reduce(finished)
    assert (
        f"Chunks of scores that are {state} (2): {', '.join(keys)}" in reduced.summary["warnings"]
    )
    assert set(reduced.results["realization"]) == {2}

    before = block_files(finished)
    assert study.sweep(finished).summary["blocks"] == {"computed": 2, "reused": 34, "failed": 0}
    assert len(block_files(finished).items() - before.items()) == 2
    assert_same_run(finished, undisturbed)


@pytest.mark.parametrize("harm", HARMS)
def test_the_sweep_restores_every_other_file_too(study, finished, undisturbed, harm):
    store = finished / "residuals.zarr"
    others = [store / key for key in files_of(store) if "_test_" not in str(key.parent)]
    others += [*store.glob("*_test_*/zarr.json"), store / "plan/zarr.json"]
    for path in set(others) - {store / "data/zarr.json"}:
        HARMS[harm](path)
    assert study.sweep(finished).summary["blocks"] == {"computed": 9, "reused": 27, "failed": 0}
    assert files_of(store) == files_of(undisturbed / "residuals.zarr")
    assert_same_run(finished, undisturbed)


@pytest.mark.parametrize(
    "pattern",
    ["data/train/c.*", "data/labels/c.*", "splits/*/roles/c.*", "zarr.json", "data/zarr.json"],
)
def test_status_names_damage_outside_the_scores(study, finished, pattern):
    key = key_of(finished, pattern)
    flip_a_bit(finished / "residuals.zarr" / key)
    status = crdask.status(finished)
    assert (status["complete"], status["damaged"]) == (False, [key])
    study.sweep(finished)
    assert crdask.status(finished)["complete"]


def test_damaged_data_stops_reduce_and_predict_by_name(study, finished, tmp_path):
    flip_a_bit(finished / "residuals.zarr/data/train/c.0.0")
    with pytest.raises(crdask.RunError, match=r"data/train/c\.0\.0 is damaged; run the sweep"):
        crdask.predict(finished, study.flags["test"], out=tmp_path / "labels.csv")
    flip_a_bit(finished / "residuals.zarr/data/labels/c.0")
    with pytest.raises(crdask.RunError, match=r"data/labels/c\.0 is damaged; run the sweep"):
        crdask.reduce(finished)


def test_what_a_killed_writer_left_is_not_taken_for_a_block(study, finished, undisturbed):
    block = finished / "residuals.zarr" / key_of(finished, "ridge_test*/c.0.0.0.0")
    block.rename(f"{block}.0123456789ab.partial")
    assert study.sweep(finished).summary["blocks"]["computed"] == 1
    assert_same_run(finished, undisturbed)


def test_a_store_of_a_newer_format_is_refused_by_every_job(study, finished, tmp_path):
    root = finished / "residuals.zarr/zarr.json"
    root.write_text(json.dumps({"attributes": {"format": FORMAT + 1}}))
    before = files_of(finished)
    for job in (
        study.sweep,
        crdask.reduce,
        crdask.status,
        lambda run: crdask.export(run, tmp_path / "model"),
        lambda run: crdask.predict(run, study.flags["test"], out=tmp_path / "labels.csv"),
    ):
        with pytest.raises(crdask.InputError, match=r"store format \d+, newer .* upgrade crdask"):
            job(finished)
    assert files_of(finished) == before


def test_a_folder_of_someone_elses_files_is_left_alone(study, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(crdask.InputError, match=r"holds other files \(results.csv\)"):
        study.sweep(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
