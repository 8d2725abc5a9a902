"""The digest of a user's code, and how that code reaches other processes."""

import hashlib
import importlib
import subprocess
import sys

import numpy as np
import pytest
from processes import Cluster, Processes
from synthetic import subspace_data

import crdask
from crdask.methods.registry import METHODS, parse_candidates, restored
from crdask.plugins.loading import import_class
from crdask.plugins.shipping import pickle_by_value
from crdask.plugins.sources import source_digest

TARGET = "mine.method:Centroid"
FILES = {
    "mine/__init__.py": "",
    "mine/near.py": "from far_away import A\n",
    "mine/late.py": "import late_import\nB = late_import.B\n",
    "mine/method.py": """
import importlib, json
import numpy as np
import mine.near
from constants import C
from kit.deep import d
from starred import *

class Centroid:
    def fit(self, dictionary, labels):
        self.means = np.array([dictionary[labels == c].mean(axis=0) for c in np.unique(labels)])

    def factor(self):
        from .late import B
        return mine.near.A * B * C * d() * importlib.import_module("by_name").E * inner.F

    def score(self, queries):
        return ((queries[:, None] - self.means) ** 2).sum(axis=2) * self.factor()

def never_called():
    import explosive, not_installed_anywhere

if __name__ == "__main__":
    import unrelated
""",
    "far_away.py": "A = 1\n",
    "late_import.py": "B = 1\n",
    "constants.py": "C = 1\n",
    "kit/deep.py": "from . import deeper\ndef d(): return deeper.D\n",
    "kit/deeper.py": "D = 1\n",
    "by_name.py": "E = 1\n",
    "starred/__init__.py": "__all__ = ['inner']\n",
    "starred/inner.py": "F = 1\n",
    "explosive.py": "raise SystemExit\n",
    "unrelated.py": "G = 1\n",
}
IMPORTED = [name for name, text in FILES.items() if "= 1" in text and name != "unrelated.py"]


class Project:
    def __init__(self, folder):
        self.folder = folder
        for name, text in FILES.items():
            self.write(name, text)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        importlib.invalidate_caches()

    def edit(self, name):
        self.write(name, FILES[name].replace("= 1", "= 2.0"))

    def restart(self):
        for name, module in list(sys.modules.items()):
            if str(self.folder) in str(getattr(module, "__spec__", None)):
                del sys.modules[name]

    def digest(self, target=TARGET):
        return source_digest(import_class(target))


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path / "project")
    monkeypatch.syspath_prepend(made.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield made
    for name in [name for name in sys.modules if name.partition(".")[0] in ("mine", "kit")]:
        del sys.modules[name]
    made.restart()


def python(program, folder, given=b""):
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, input=given, capture_output=True
    )
    assert not done.returncode, done.stderr.decode()
    return done.stdout


@pytest.mark.parametrize("name", [*IMPORTED, "unrelated.py"])
def test_an_edit_changes_the_digest_if_the_class_imports_that_module(project, name):
    before = project.digest()
    project.edit(name)
    project.restart()
    assert (project.digest() != before) == (import_class(TARGET)().factor() == 2)
    assert (project.digest() != before) == (name in IMPORTED)


def test_the_digest_is_the_same_in_another_process_and_folder_and_after_use(project, tmp_path):
    before = project.digest()
    import_class(TARGET)().factor()
    program = (
        f"from crdask.plugins.loading import *; print(source_digest(import_class({TARGET!r})))"
    )
    elsewhere = python(program, Project(tmp_path / "copy").folder).decode().strip()
    assert before == project.digest() == elsewhere


@pytest.mark.parametrize("name", ["constants.py", "late_import.py", "mine/near.py"])
def test_the_digest_describes_the_loaded_code_until_it_is_loaded_again(project, name):
    import_class(TARGET)().factor()
    before = project.digest()
    project.write(name, FILES[name] + "# edited\n")
    assert project.digest() == before
    importlib.reload(sys.modules[name.removesuffix(".py").replace("/", ".")])
    assert project.digest() != before


def test_a_value_kept_from_before_a_reload_is_not_taken_for_the_new_one(project):
    project.digest()
    project.edit("constants.py")
    importlib.reload(sys.modules["constants"])
    assert import_class(TARGET)().factor() == 1
    mixed = project.digest()
    importlib.reload(sys.modules["mine.method"])
    reloaded = project.digest()
    project.restart()
    assert mixed != reloaded == project.digest()


def test_an_edit_between_the_import_and_the_first_digest_is_not_taken_as_loaded(project):
    sys.dont_write_bytecode = False
    import_class(TARGET)
    project.edit("constants.py")
    of_the_old_code = project.digest()
    project.restart()
    assert project.digest() != of_the_old_code


def test_the_version_of_an_installed_distribution_counts(project, tmp_path):
    project.write("constants.py", "from installed_kit import C\n")
    program = (
        "import sys; sys.path.append({!r}); from crdask.plugins.loading import *;"
        f"print(source_digest(import_class({TARGET!r})))"
    )
    digests = []
    for version in ("1.0", "1.1"):
        site = tmp_path / version / "site-packages"
        (record := site / f"installed_kit-{version}.dist-info").mkdir(parents=True)
        (record / "METADATA").write_text(f"Name: installed-kit\nVersion: {version}\n")
        (record / "top_level.txt").write_text("installed_kit\n")
        (site / "installed_kit.py").write_text("C = 1\n")
        digests.append(python(program.format(str(site)), project.folder))
    assert digests[0] != digests[1]


def test_a_class_that_imports_no_other_code_has_the_hash_of_its_file(project):
    text = "import json, numpy, scipy.linalg, crdask\nclass Alone: ...\n"
    project.write("alone.py", text)
    assert project.digest("alone:Alone") == hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize("older_copy", [False, True])
def test_a_class_and_its_instances_run_where_its_modules_are_not(project, tmp_path, older_copy):
    (away := tmp_path / "away").mkdir()
    if older_copy:
        Project(away)
    for name in IMPORTED:
        project.edit(name)
    program = "import late_import, mine.late\n" * older_copy + (
        "import sys, cloudpickle; made = cloudpickle.load(sys.stdin.buffer)\n"
        "made = made() if isinstance(made, type) else made\n"
        "assert made.factor() == 64; cloudpickle.dump(made, sys.stdout.buffer)"
    )
    python(program, away, python(program, away, pickle_by_value(import_class(TARGET))))


@pytest.mark.slow
def test_a_cluster_that_lacks_the_modules_recomputes_after_an_edit(project, tmp_path):
    flags = {"train": subspace_data((20, 20)), "candidate": TARGET, "resamples": 1}
    flags |= {"out": tmp_path / "run", "report": False, "quiet": True}
    with Processes(tmp_path) as processes:
        cluster = Cluster(processes)
        cluster.add_worker(), cluster.add_worker()
        first = crdask.sweep(scheduler=cluster.address, **flags).residuals()
        for name in ("late_import.py", "constants.py"):
            project.edit(name)
            project.restart()
            edited = crdask.sweep(scheduler=cluster.address, **flags).residuals()
            np.testing.assert_allclose(edited, first := 2 * first, rtol=1e-6)


def test_a_model_is_refused_once_a_module_that_its_class_imports_has_changed(project):
    identity = parse_candidates(TARGET)[0].method.identity()
    assert restored("it", identity, None, [TARGET]).method.identity() == identity
    project.edit("constants.py")
    project.restart()
    with pytest.raises(crdask.InputError, match=r"has changed .* run the sweep again"):
        restored("it", identity, None, [TARGET])


def test_a_model_that_recorded_the_package_alone_loads_until_the_package_changes(project):
    package = "".join(text for name, text in sorted(FILES.items()) if name.startswith("mine/"))
    revision = hashlib.sha256(package.encode()).hexdigest()
    identity = {"name": TARGET, "revision": revision, "options": {}}
    assert restored("it", identity, None, [TARGET]).method.user_class.target == TARGET
    project.write("mine/near.py", "A = 3\n")
    project.restart()
    with pytest.raises(crdask.InputError, match="has changed"):
        restored("it", identity, None, [TARGET])


@pytest.mark.parametrize("step", [-1, 1])
def test_a_built_in_method_of_another_revision_is_refused(step):
    (candidate,) = parse_candidates("ridge:eps=0.1")
    identity = candidate.method.identity()
    assert restored("ridge:eps=0.1", identity, None, []) == candidate
    other = identity | {"revision": METHODS["ridge"].revision + step}
    with pytest.raises(crdask.InputError, match=r"revision \d+ of ridge.* run the sweep again"):
        restored("ridge:eps=0.1", other, None, [])
