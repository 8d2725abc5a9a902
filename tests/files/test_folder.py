import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from crdask.errors import InputError, RunError
from crdask.files import locate, open_folder


@pytest.fixture(params=["local", pytest.param("s3", marks=pytest.mark.slow)])
def folder(request, tmp_path):
    local = request.param == "local"
    return open_folder(tmp_path / "folder" if local else request.getfixturevalue("bucket"))


def test_files_are_listed_read_and_deleted(folder):
    assert (folder.children(), folder.sizes(), folder.get("a")) == ([], {}, None)
    folder.put("a", b"1")
    folder.put("ab/c", iter([b"22", b"333"]))
    folder.put("ab/d/e", b"")
    assert (folder.children(), folder.children("ab")) == (["a", "ab"], ["c", "d"])
    assert folder.sizes() == {"a": 1, "ab/c": 5, "ab/d/e": 0}
    assert (folder / "ab").sizes() == folder.sizes("ab") == {"c": 5, "d/e": 0}
    assert sorted(folder.keys("ab")) == ["c", "d/e"]
    assert [folder.is_file(key) for key in ("a", "ab", "ab/c", "b")] == [True, False, True, False]
    folder.delete("ab/c")
    folder.delete("ab/c")
    assert folder.get("ab/c") is None


def test_a_file_is_read_in_parts(folder, monkeypatch):
    monkeypatch.setattr("crdask.files.bucket.RANGE_BYTES", 4)
    (folder / "5% of #1").put("a", b"0123456789")
    with folder.open("5% of #1/a") as stream:
        assert stream.read() == b"0123456789"
        stream.seek(-7, 2)
        assert (stream.read(6), stream.read(), stream.read()) == (b"345678", b"9", b"")
    with pytest.raises(RunError, match="absent"):
        folder.open("absent")


@pytest.mark.parametrize("name", ["a#1", "5%", "%41%2F", "why?b=1&c", " a b ", "a+b", "é[*]~{x}"])
def test_a_name_is_never_read_as_a_url(folder, name):
    inner = open_folder(f"{folder}/{name}")
    inner.put(f"{name}/{name}", b"1")
    inner.put_new(f"{name}.new", b"22")
    assert folder.sizes() == {f"{name}/{name}/{name}": 1, f"{name}/{name}.new": 2}
    assert folder.children() == inner.children(name) == inner.keys(name) == [name]
    with inner.open(f"{name}/{name}") as stream:
        assert stream.read() == folder.get(f"{name}/{name}/{name}") == b"1"
    inner.delete(f"{name}/{name}")
    assert inner.sizes() == {f"{name}.new": 2}


def test_a_write_that_fails_midway_leaves_the_old_file(folder):
    def pieces():
        yield b"new"
        raise RunError("a damaged block")

    folder.put("a", b"old")
    with pytest.raises(RunError, match="a damaged block"):
        folder.put("a", pieces())
    assert (folder.sizes(), folder.get("a")) == ({"a": 3}, b"old")


def test_racing_writers_of_a_new_file_all_read_one_winner(folder):
    # SeaweedFS takes rivals in turn, at up to eight seconds each, so eight outlast the client.
    n_writers = 2 if folder.location.startswith("s3:") else 8
    start = threading.Barrier(n_writers)

    def race(number):
        start.wait()
        folder.put_new("a", bytes([number]))
        return folder.get("a")

    with ThreadPoolExecutor(n_writers) as pool:
        assert len(set(pool.map(race, range(n_writers)))) == 1


def test_a_lock_keeps_a_second_job_out_until_it_ends_and_leaves_no_file(folder):
    with folder.locked(), pytest.raises(InputError, match="another job"), folder.locked():
        pass
    with folder.locked():
        pass
    assert folder.sizes() == {}


def test_a_location_is_resolved_so_that_workers_elsewhere_find_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert open_folder("a b") == open_folder((tmp_path / "a b").as_uri())
    assert open_folder("a b").location == str(tmp_path / "a b")
    with pytest.raises(InputError, match="a local path or an s3:// URL"):
        open_folder("ftp://127.0.0.1/run")


@pytest.mark.parametrize("url", ["s3://", "s3:///run", "s3://lab//run", "s3://lab/a/../run"])
def test_a_url_that_names_no_key_is_refused(url):
    for opening in (open_folder, locate):
        with pytest.raises(InputError, match="write it as s3://bucket/key"):
            opening(url)
