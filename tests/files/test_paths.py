"""Locations on Windows, checked against PureWindowsPath, and the same rules elsewhere."""

from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest

from crdask.errors import RunError
from crdask.files import local, locate, open_folder
from crdask.files.local import LocalFolder
from crdask.files.paths import scheme_of, stays_inside
from crdask.files.shell import quoted
from crdask.readers.files import File

HOMES = [
    PureWindowsPath(r"C:\Users\Ana María"),
    PureWindowsPath("D:\\"),
    PureWindowsPath(r"\\server\share\lab"),
    PureWindowsPath(r"\\?\C:\long"),
    PurePosixPath("/"),
    PurePosixPath("/home/back\\slash"),
]


@pytest.mark.parametrize("home", HOMES, ids=str)
def test_a_folder_is_joined_and_split_by_its_systems_rules(home):
    folder = LocalFolder(str(home)) / "runs/labels.csv"
    assert folder.location == str(home / "runs" / "labels.csv")
    assert (folder.name, folder.parent.location) == ("labels.csv", str(home / "runs"))
    assert folder.parent.parent == LocalFolder(str(home))


@pytest.mark.parametrize("home", HOMES, ids=str)
def test_a_file_finds_its_name_and_its_neighbours(home):
    typed = type(home)("scans.2024", "field.hdr")
    header = File(str(typed), str(home / typed))
    assert (header.base, header.suffix) == ("field.hdr", ".hdr")
    data = header.parent / "field.img"
    assert data.name == str(typed.with_suffix(".img"))
    assert data.path == str(home / typed.with_suffix(".img"))
    root, key = locate(data.path)
    assert root.location == home.anchor
    assert key.endswith("scans.2024/field.img") and (root / key).location == data.path


def test_a_drive_is_not_taken_for_a_scheme():
    assert [scheme_of(text) for text in ("C://data", "S3://a", "https://a")] == ["", "s3", "https"]


def test_a_url_keeps_its_scheme_and_its_bucket():
    folder = open_folder("s3://bucket/runs") / "a\\b.csv"
    assert (folder.location, folder.name) == ("s3://bucket/runs/a\\b.csv", "a\\b.csv")
    assert folder.parent.parent.location == folder.parent.parent.parent.location == "s3://bucket"
    assert (File.at("s3://bucket/a.hdr").parent / "a.img").path == "s3://bucket/a.img"


def test_a_folder_is_within_another_whatever_the_case_on_windows():
    model = LocalFolder(r"C:\Models\old")
    assert model.is_within(model) and LocalFolder(r"c:\models\OLD\new").is_within(model)
    assert not LocalFolder(r"C:\Models\older").is_within(model)
    assert open_folder("s3://bucket/a/b").is_within(open_folder("s3://bucket/a"))
    assert not open_folder("s3://bucket/A/b").is_within(open_folder("s3://bucket/a"))


def test_a_folder_is_within_another_that_the_disk_knows_by_two_names(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "alias").symlink_to(tmp_path / "old")
    assert LocalFolder(str(tmp_path / "alias/new")).is_within(open_folder(tmp_path / "old"))
    assert not open_folder(tmp_path / "new").is_within(open_folder(tmp_path / "old"))


def test_a_key_that_leaves_its_folder_on_any_system_is_known():
    assert stays_inside("figures/paths.png") and stays_inside("a..b.csv")
    outside = ["../a", "..\\a", "/etc/a", "\\a", "C:\\a", "C:a", "\\\\server\\share\\a"]
    assert not any(map(stays_inside, outside))


def test_what_a_file_manager_leaves_is_not_a_users_file(tmp_path):
    for name in ("Thumbs.db", "desktop.ini", ".DS_Store", "notes.txt"):
        (tmp_path / name).touch()
    assert open_folder(tmp_path).holds_others_files() == ["notes.txt"]


@pytest.mark.parametrize("n_refusals", [2, 100])
def test_a_file_that_windows_holds_open_is_waited_for_and_then_named(
    tmp_path, monkeypatch, n_refusals
):
    folder, replace, refusals = open_folder(tmp_path), Path.replace, iter(range(n_refusals))
    folder.put("labels.csv", b"old")

    def as_on_windows(draft, target):
        if next(refusals, None) is None:
            return replace(draft, target)
        error = PermissionError(13, "Access is denied")
        error.winerror = 5
        raise error

    monkeypatch.setattr(Path, "replace", as_on_windows)
    monkeypatch.setattr(local, "IN_USE_WAITS", (0, 0, 0))
    if n_refusals == 2:
        folder.put("labels.csv", b"new")
        assert folder.get("labels.csv") == b"new"
    else:
        with pytest.raises(RunError, match=r"labels\.csv: .* open in another program"):
            folder.put("labels.csv", b"new")
        assert folder.get("labels.csv") == b"old"
    assert folder.children() == ["labels.csv"]


@pytest.mark.parametrize(
    ("word", "on_windows", "elsewhere"),
    [
        ("patient_id", "patient_id", "patient_id"),
        (r"C:\Python\python.exe", r"C:\Python\python.exe", r"'C:\Python\python.exe'"),
        ("^([^_]+)_", '"^([^_]+)_"', "'^([^_]+)_'"),
        ("my data\\", '"my data\\\\"', "'my data\\'"),
    ],
)
def test_a_word_is_quoted_for_the_users_shell(word, on_windows, elsewhere):
    assert (quoted(word, "win32"), quoted(word, "darwin")) == (on_windows, elsewhere)
