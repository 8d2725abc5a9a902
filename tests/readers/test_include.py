"""`--include` and its kin pick each part's files out of a folder."""

import numpy as np
import pytest
from PIL import Image

from crdask.errors import InputError
from crdask.readers.dataset import read_dataset, read_unlabelled
from crdask.readers.options import ReadOptions


def write(folder):
    for shade, path in enumerate(f"{name}/{light}.png" for name in "ab" for light in "123"):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), 40 * shade).save(folder / path)
    return folder


def test_one_folder_gives_every_part_and_new_data(tmp_path):
    options = ReadOptions(include="1.*", validation_include="*/2.png", test_include=["3.*", "a"])
    data = read_dataset(write(tmp_path), tmp_path, tmp_path, options)
    assert list(data.train.ids) == ["a/1.png", "b/1.png"]
    assert list(data.validation.ids) == ["a/2.png", "b/2.png"]
    assert list(data.test.ids) == ["a/1.png", "a/2.png", "a/3.png", "b/3.png"]
    new = read_unlabelled(tmp_path, ReadOptions(include="b/[23]*"), data.train.schema)
    assert list(new.values[:, 0]) == [160, 200]


@pytest.mark.parametrize(("own", "expected"), [((), "1.png"), ("3.png", "3.png")])
def test_a_test_subfolder_takes_its_own_globs_or_else_those_of_training(tmp_path, own, expected):
    write(tmp_path / "train")
    write(tmp_path / "test")
    data = read_dataset(tmp_path, None, None, ReadOptions(include="1.png", test_include=own))
    assert list(data.test.ids) == [f"a/{expected}", f"b/{expected}"]


def test_a_glob_that_can_pick_nothing_is_refused(tmp_path):
    folder = write(tmp_path / "images")
    with pytest.raises(InputError, match=r"--test-include '4\.\*' matches no file .* a/1\.png"):
        read_dataset(folder, None, folder, ReadOptions(test_include=["3.*", "4.*"]))
    with pytest.raises(InputError, match="give the samples with --test"):
        read_dataset(folder, None, None, ReadOptions(test_include="3.*"))
    np.savez(tmp_path / "data.npz", X=np.eye(4), y=[0, 0, 1, 1])
    with pytest.raises(InputError, match="not a folder of files; leave out --include"):
        read_dataset(tmp_path / "data.npz", None, None, ReadOptions(include="1.*"))
