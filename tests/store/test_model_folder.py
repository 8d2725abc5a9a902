"""A model is written whole or not at all."""

from dataclasses import dataclass, field
from itertools import count

import numpy as np
import pytest
from synthetic import subspace_data

import crdask
from crdask.files.local import LocalFolder
from crdask.files.locks import LEASE
from crdask.store.model.exported import ExportedModel
from crdask.store.model.folder import ModelFolder

X, Y = subspace_data((8, 8, 8))


def save_model(folder, packed):
    ModelFolder(folder).save(packed)


class Killed(BaseException):
    pass


@dataclass(frozen=True)
class Failing(LocalFolder):
    """A real folder that takes only so many writes and deletions."""

    allowed: int
    error: type
    steps: count = field(default_factory=count)

    def _step(self, key):
        if not key.startswith(LEASE) and next(self.steps) >= self.allowed:
            raise self.error

    def put(self, key, content):
        self._step(key)
        super().put(key, content)

    def delete(self, key):
        if self.error is Killed:
            self._step(key)
        super().delete(key)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Two folders, of which only the first has IDs and a Φ."""
    folder = tmp_path_factory.mktemp("models")
    crdask.CollaborativeClassifier(dim=9).fit(X, Y, ids=range(24)).save(folder / "old")
    crdask.CollaborativeClassifier().fit(X[Y > 0], Y[Y > 0]).save(folder / "new")
    return [
        ExportedModel.open(LocalFolder(str(folder / name))).trusting(()) for name in ("old", "new")
    ]


@pytest.mark.parametrize("replacing", [False, True])
def test_a_write_killed_at_any_step_leaves_one_model_or_the_other(models, tmp_path, replacing):
    old, new = (each.read() for each in models)
    seen = set()
    for allowed in count():
        folder = LocalFolder(str(tmp_path / str(allowed)))
        if replacing:
            save_model(folder, old)
        try:
            save_model(Failing(folder.location, allowed, Killed), new)
            break
        except Killed:
            found = ExportedModel.open(folder).read() if folder.is_file("model.json") else None
        seen.add(found and len(found.metadata.classes))
        if found:
            expected = old if len(found.metadata.classes) == 3 else new
            np.testing.assert_equal(found.arrays, expected.arrays)
        ModelFolder(folder, is_expendable=lambda _: True).save(new)
        assert folder.sizes() == models[1].folder.sizes()
    assert seen == {3 if replacing else None, 2}


def test_no_staged_file_keeps_a_class_that_the_new_model_lacks(models, tmp_path):
    old, new = (each.read() for each in models)
    folder = LocalFolder(str(tmp_path))
    save_model(folder, old)
    with pytest.raises(Killed):
        save_model(Failing(folder.location, 4, Killed), old)
    for draft in ("features_1.npy.0123456789ab.partial", "download.zip.partial"):
        folder.put(draft, b"the removed class")
    save_model(folder, new)
    assert set(folder.sizes()) == {*models[1].folder.sizes(), "download.zip.partial"}


def test_a_full_disk_leaves_the_folder_as_it_was(models, tmp_path):
    folder = LocalFolder(str(tmp_path))
    save_model(folder, models[0].read())
    with pytest.raises(crdask.RunError):
        save_model(Failing(folder.location, 3, crdask.RunError), models[1].read())
    assert folder.sizes() == models[0].folder.sizes()
