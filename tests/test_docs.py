"""The README and the manual, run as written.

Each page's `sh`, `python` and `toml` blocks run in order in one folder. A block whose first line
is `# name.py` or `# name.toml` is saved under that name. `console` blocks need a cluster, real
data or an installation, and other tests cover them.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from crdask.config.options import (
    AuditJob,
    CompareOptions,
    Job,
    PredictJob,
    ReduceJob,
    SuggestJob,
    UpdateJob,
)
from crdask.methods.registry import METHODS, parse_candidates

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TEXT = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
DATA_COMMANDS = re.findall(r"`(python -m crdask.jobs.sweep --train data/.*)`", TEXT["data.md"])


def shell(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True
    )
    assert done.returncode == 0, f"{script}\n{done.stderr.decode()}"


def write_own_data(folder):
    """What the pages take the reader to have. A new image's name starts with its class."""
    digits = load_digits()
    np.savez(folder / "digits.npz", X=digits.data, y=digits.target)
    truth = np.kron([[1, 2], [3, 1]], np.ones((24, 24), int))
    noise = np.random.RandomState(0).standard_normal((48, 48, 6))
    np.save(folder / "truth.npy", truth)
    np.save(folder / "cube.npy", np.cos(truth[..., None] * np.arange(6)) + noise)
    for number, label in enumerate(digits.target[:360]):
        known = ["faces", "newcomers"][int(label == 9)]
        names = [f"{known}/p{label}/{number}"] * (number < 300)
        names += [f"visitors/p{label}/{number}"] * (number >= 300)
        names += [f"new-faces/p{label}-{number}"] * (300 <= number < 330 and int(label) < 9)
        names += [f"photos/p{label}/{number}"] * (number < 50 and int(label) < 9)
        names += [f"unsorted/p{label}-{number}"] * (number >= 50)
        for path in (folder / f"{name}.png" for name in names):
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.uint8(15 * digits.images[number])).resize((16, 16)).save(path)


def fill_in_labels(path):
    """Do what the reader does with a file from `suggest`."""
    if path.exists():
        table = pd.read_csv(path)
        table.assign(label=table["id"].str[:2]).to_csv(path, index=False)


def fill_in_correction(path):
    """Do what the reader does with a file from `audit`: move its first sample to another class."""
    if path.exists():
        table = pd.read_csv(path, dtype=str)
        table.loc[0, "corrected"] = "p1" if table["label"][0] == "p0" else "p0"
        table.to_csv(path, index=False)


def check_gallery(folder):
    seen, why = (pd.read_csv(folder / name) for name in ("seen.csv", "why.csv"))
    for table, stranger in ((seen, "p9"), (why, "p3")):
        known, strangers = table[table["true"] != stranger], table[table["true"] == stranger]
        assert (known["label"] == known["true"]).mean() >= 0.9
        assert stranger not in set(table["label"])
        assert known["rejected"].mean() < strangers["rejected"].mean()
    assert (why["sample_1"].str[:2] == why["label"]).all()
    assert "data:image/" in (folder / "why.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("page", [name for name, text in TEXT.items() if BLOCK.search(text)])
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    write_own_data(tmp_path)
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in BLOCK.findall(TEXT[page]):
        if named := re.match(r"# (\S+\.(py|toml))\n", code):
            (tmp_path / named[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(code, namespace)
        elif "python3 -m venv" not in code:  # test_install.py and .ci/run run those
            shell(code, tmp_path)
        fill_in_labels(tmp_path / "next.csv")
        fill_in_correction(tmp_path / "doubts.csv")
    if page == "signals.md":
        oils = pd.read_csv(tmp_path / "oils.csv")
        assert (oils["id"].str.split("-").str[0] == oils["label"]).all()
        assert "1640 to 1676 cm⁻¹" in list(pd.read_csv("runs/oils/importance.csv")["feature"][:5])
    if page == "gallery.md":
        check_gallery(tmp_path)
    if "runs/faces new-faces" in TEXT[page]:
        assert (tmp_path / "runs/faces/report.html").exists()
        labels = pd.read_csv(tmp_path / "labels.csv")
        assert (labels["id"].str[:2] == labels["label"]).mean() >= 0.9


@pytest.mark.slow
def test_the_commands_for_public_data_run_and_twin_files_agree(real_data, tmp_path):
    (tmp_path / "data").symlink_to(real_data)
    results = {}
    for number, command in enumerate(DATA_COMMANDS):
        shell(f"{command} --resamples 1 --no-report --out run-{number}", tmp_path)
        results[Path(command.split()[4]).stem] = pd.read_csv(tmp_path / f"run-{number}/results.csv")
    assert results["yaleb_rows"].equals(results["yaleb_columns"])
    assert results["Data_Cortex_Nuclear"].equals(results["Data_Cortex_Nuclear_semicolon"])
    assert all(table["test_accuracy"].max() > 0.5 for table in results.values())


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", TEXT[page]):
        path = PAGES[page].parent / (target or page)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs


def exists(path):
    return any(next(folder.glob(path.rstrip("/")), None) for folder in (ROOT, ROOT / "crdask"))


@pytest.mark.parametrize("page", PAGES)
def test_the_source_files_that_a_page_names_exist(page):
    paths = re.findall(r"`([\w/]+/\w+\.py)`", TEXT[page])
    assert [path for path in paths if not exists(path)] == []


def test_every_path_and_name_on_the_architecture_page_exists():
    """A name such as `Model.fit` must have all its parts defined in one file."""
    definition = re.compile(r"^ *(?:def |class )(\w+)|^(\w+)(?::| =)", re.MULTILINE)
    sources = (path.read_text(encoding="utf-8") for path in ROOT.glob("crdask/**/*.py"))
    defined = [{"".join(match) for match in definition.findall(source)} for source in sources]
    quoted = set(re.findall(r"`([\w./]+)`", TEXT["architecture.md"]))
    paths = {text for text in quoted if text.endswith(("/", ".py"))}
    assert [path for path in paths if not exists(path)] == []
    names = [set(name.split(".")) for name in quoted - paths]
    assert [name for name in names if not any(name <= in_file for in_file in defined)] == []
    packages = {f"{path.parent.name}/" for path in ROOT.glob("crdask/*/__init__.py")}
    assert packages <= paths


def test_the_readme_lists_every_page():
    assert all(f"](docs/{page})" in TEXT["README.md"] for page in PAGES if page != "README.md")


def test_every_flag_and_every_method_is_in_the_manual():
    manual = " ".join(TEXT.values())
    jobs = (Job, ReduceJob, PredictJob, SuggestJob, AuditJob, UpdateJob, CompareOptions)
    for field in {field for job in jobs for field in job.model_fields}:
        flag = field.replace("_", "-").replace("validation-", "test-")
        assert re.search(f"--(no-)?{flag}\\b", manual), flag
    assert all(f"`{name}" in TEXT["methods.md"] for name in METHODS)


def test_every_spelling_on_the_methods_page_is_accepted():
    spellings = re.findall(rf"`((?:{'|'.join(METHODS)})(?::[^`]*)?)`", TEXT["methods.md"])
    assert len(parse_candidates(spellings, lambda name: np.ones(3))) > 50
