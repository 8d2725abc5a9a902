from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from crdask.data.schema import ColumnSpec, Schema
from crdask.errors import InputError
from crdask.readers.new_groups import TrainedGroups, read_with_groups
from crdask.readers.options import ReadOptions
from crdask.readers.subjects.linking import TrainedSubjects

IMAGES = Schema(16, image_shape=(4, 4))
TABLE = Schema.of([ColumnSpec("name", "id"), ColumnSpec("x"), ColumnSpec("y")])
OLD_IDS = np.array(["cat/7_a.png", "cat/7_b.png", "dog/8_a.png"])
NONE = TrainedGroups()
FLAGGED = TrainedGroups(pattern="^(.+)_")
FOUND = TrainedGroups(subjects=TrainedSubjects.of(OLD_IDS, np.array(["7", "7", "8"])))
RESTARTING = TrainedGroups(
    subjects=TrainedSubjects.of(OLD_IDS, np.char.add(["7", "7", "8"], " in class cat"))
)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(source, trained=NONE, schema=IMAGES, **flags):
    return read_with_groups(source, ReadOptions(**flags), schema, ("cat", "dog"), None, trained)


def folder_of(paths):
    for path in paths.split():
        Path("new", path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), 9).save(Path("new", path), "png")
    return "new"


@pytest.mark.parametrize(
    ("paths", "trained", "flags", "groups"),
    [
        ("a/1.png a/2.png b/1.png", NONE, {}, "a a b"),
        ("a/1.png a/2.png b/1.png", FLAGGED, {}, "a a b"),
        ("a/1.png b/1.png", TrainedGroups("track"), {}, "a b"),
        ("cat/a/1.png dog/a/1.png", TrainedGroups("folder"), {}, "cat/a dog/a"),
        ("1.png 2.png", TrainedGroups("folder"), {}, "new new"),
        ("1.png 2.png", NONE, {"group": "folder"}, "new new"),
        ("1_a.png 1_b.png 2_a.png", FLAGGED, {}, "1 1 2"),
        ("cat/1_a.png cat/1_b.png dog/2_a.png", FOUND, {}, "1 1 2"),
        ("cat/1_a.png cat/1_b.png dog/1_a.png", RESTARTING, {}, "cat/1 cat/1 dog/1"),
        ("a/f_1.png b/f_1.png", FLAGGED, {"group": "folder"}, "a b"),
        ("a/f_1.png b/f_1.png", NONE, {"group_pattern": "^(.+)_"}, "f f"),
        ("a/x/1.png a/y/1.png", NONE, {"group_pattern": "^([^/]+)/"}, "a a"),
    ],
)
def test_the_groups_of_a_folders_files(paths, trained, flags, groups):
    assert read(folder_of(paths), trained, **flags).subjects.tolist() == groups.split()


@pytest.mark.parametrize(
    ("paths", "trained", "message"),
    [
        ("1_a.png 2_a.png", NONE, "no subfolder for each group"),
        ("a/frame_1.png b/frame_1.png", FLAGGED, "would join files of different folders"),
        ("a/frame_1.png b/frame_1.png", FOUND, "would join files of different folders"),
        ("cat/1.png dog/2.png", FOUND, "directly in the classes' folders"),
        ("1_a.png 1_b.png", RESTARTING, "started again in each class"),
    ],
)
def test_doubtful_groups_stop_the_job(paths, trained, message):
    with pytest.raises(InputError, match=message):
        read(folder_of(paths), trained)


@pytest.mark.parametrize("has_labels", [True, False])
@pytest.mark.parametrize("is_flagged", [True, False])
def test_a_label_file_is_joined_by_id_and_needs_no_labels(has_labels, is_flagged):
    table = pd.DataFrame({"file": ["c.png", "a.png", "b.png"], "clip": ["two", "one", "one"]})
    if has_labels:
        table["kind"] = ["dog", "cat", "cat"]
    table.to_csv("clips.csv", index=False)
    flags = {"group": "clip"} if is_flagged else {"trained": TrainedGroups("clip")}
    samples = read(folder_of("a.png b.png c.png"), label_file="clips.csv", **flags)
    assert samples.subjects.tolist() == ["one", "one", "two"]
    assert np.array_equal(samples.labels, ["cat", "cat", "dog"] if has_labels else None)


def test_a_list_of_images_names_their_groups():
    folder_of("a.png b.png c.png")
    table = {"path": ["new/a.png", "new/b.png", "new/c.png"], "clip": ["one", "two", "one"]}
    pd.DataFrame(table).to_csv("list.csv", index=False)
    assert read("list.csv", group="clip").subjects.tolist() == table["clip"]


def test_a_tables_groups_come_from_its_ids_or_a_named_column():
    table = pd.DataFrame({"name": ["7_a", "7_b", "9_a"], "x": 1.5, "y": 2.5, "site": [3, 4, 4]})
    table.to_csv("new.csv", index=False)
    for source in ("new.csv", table):
        for trained in (FLAGGED, FOUND):
            assert read(source, trained, TABLE).subjects.tolist() == ["7", "7", "9"]
        assert read(source, FLAGGED, TABLE, group="site").subjects.tolist() == ["3", "4", "4"]
