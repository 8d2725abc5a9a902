"""The README and the manual, run as written.

Each page's `sh`, `python` and `toml` blocks run in order in one folder. A block whose first line
is `# name.py` or `# name.toml` is saved under that name. A `text` block shows what the last `sh`
block printed. `console` blocks need a cluster, real data or an installation, and other tests cover
them.
"""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from processes import free_ports
from sklearn.datasets import load_digits

import crdask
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
BLOCK = re.compile(r"^```(sh|python|toml|text)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# The reference is generated, and tests/jobs/test_reference.py runs its examples.
WRITTEN_PAGES = [name for name in PAGES if name != "reference.md"]
JOBS = (Job, ReduceJob, PredictJob, SuggestJob, AuditJob, UpdateJob, CompareOptions)
FLAGS = {field.replace("_", "-") for job in JOBS for field in job.model_fields}

MICE_FLAGS = "--impute --group MouseID --group-pattern '^(.+)_'"
# The manual's commands for public data, and other layouts of the same data sets.
PUBLIC_DATA = [
    *re.findall(r"`crdask sweep --train data/(.*)`", TEXT["data.md"]),
    "matlab/yaleb_columns.mat",
    "matlab/usps_train_test.mat",
    "matlab/MNIST2k2k.mat",
    "libsvm/pendigits.scale --test data/libsvm/pendigits.scale.t",
    "tables/mnist_5k.csv.gz",
    f"tables/Data_Cortex_Nuclear_semicolon.csv {MICE_FLAGS}",
]


# Running a page


def environment():
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def shell(script, folder):
    """Run a script, and return all that it printed."""
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}"
    return done.stdout


def start_in_background(script, folder, cleanup):
    """Start each line, which ends in `&`, and have the exit stack `cleanup` stop it."""
    for line in script.splitlines():
        command = ["bash", "-c", f"exec {line.removesuffix('&')}"]
        process = cleanup.enter_context(subprocess.Popen(command, cwd=folder, env=environment()))
        cleanup.callback(process.terminate)


def shape(line):
    """Return a line of output without its figures and its alignment."""
    return " ".join(re.sub(r"\d[\d,]*(\.\d+)?", "0", line).split())


def lines_not_printed(transcript, printed):
    shapes = {shape(line) for line in printed.splitlines()}
    return [line for line in transcript.splitlines() if shape(line) not in {*shapes, "..."}]


# What the pages take the reader to have. A new sample's name starts with its class.


def write_images(folder):
    """Write digits as images. The class p9 is only among the newcomers and the visitors."""
    digits = load_digits()
    np.savez(folder / "digits.npz", X=digits.data, y=digits.target)
    for number, label in enumerate(digits.target[:360]):
        labelled, loose = f"p{label}/{number}", f"p{label}-{number}"
        names = []
        if number >= 50:
            names.append(f"unsorted/{loose}")
        if number >= 300:
            names.append(f"visitors/{labelled}")
        if label == 9 and number < 300:
            names.append(f"newcomers/{labelled}")
        if label < 9 and number < 50:
            names += [f"labelled/{labelled}", f"other-faces/{labelled}"]
        if label < 9 and number < 300:
            names += [f"faces/{labelled}", f"photos/{labelled}"]
        if label < 9 and 300 <= number < 330:
            names += [f"new-faces/{loose}", f"new-photos/{loose}"]
        for name in names:
            path = folder / f"{name}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.uint8(15 * digits.images[number])).resize((16, 16)).save(path)


def write_scene(folder):
    truth = np.kron([[1, 2], [3, 1]], np.ones((24, 24), int))
    noise = np.random.RandomState(0).standard_normal((48, 48, 6))
    np.save(folder / "truth.npy", truth)
    np.save(folder / "cube.npy", np.cos(truth[..., None] * np.arange(6)) + noise)


def write_visits(folder):
    """Write three rows for each patient, in which only the ferritin tells the diagnosis."""
    random = np.random.default_rng(0)
    patients = np.repeat(np.arange(50), 3)
    is_ill = patients % 3 == 0
    levels = random.normal(0, 1, (50, 3))[patients] + random.normal(0, 0.4, (150, 3))
    table = pd.DataFrame(
        {
            "patient": [f"P{patient:02}" for patient in patients],
            "diagnosis": np.where(is_ill, "ill", "healthy"),
            "site": np.where(patients % 2, "north", "south"),
            "albumin": 40 + 3 * levels[:, 0],
            "ferritin": 100 + 20 * levels[:, 1] + 120 * is_ill,
            "crp": np.exp(1 + levels[:, 2] / 2),
        }
    )
    table.loc[::17, "albumin"] = np.nan
    table[:120].to_csv(folder / "visits.csv", index=False)
    table[120:].drop(columns="diagnosis").to_csv(folder / "new-visits.csv", index=False)


def write_spectra(folder):
    """Write the spectra of three oils, and new ones from an instrument whose axis differs."""
    random = np.random.default_rng(0)

    def measure(name, band, axis):
        def peak(centre):
            return np.exp(-(((axis - centre) / 14) ** 2))

        baseline = np.polyval(random.normal(0, 0.3, 3), (axis - 1400) / 400)
        values = random.uniform(0.7, 1.3) * (peak(1440) + 0.3 * peak(band)) + baseline
        values += random.normal(0, 0.03, len(axis))
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        header = "Shift (cm-1),Counts"
        np.savetxt(path, np.c_[axis, values], "%.6g", ",", header=header, comments="")

    for oil, band in {"olive": 1265, "rapeseed": 1300, "sunflower": 1655}.items():
        for number in range(20):
            measure(f"oils/{oil}/{number}.csv", band, np.arange(1000, 1800, 4))
        for number in range(3):
            measure(f"new-oils/{oil}-{number}.csv", band, np.arange(990.5, 1810, 3))


# What the reader does by hand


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


# What a page's examples must achieve, in the current folder


def check_readme():
    assert Path("runs/photos/report.html").exists()
    labels = pd.read_csv("labels.csv")
    assert (labels["id"].str[:2] == labels["label"]).mean() >= 0.9
    blocks = crdask.open_run("runs/digits").summary["blocks"]
    assert blocks["reused"] == 3 * blocks["computed"] > 0  # one candidate of four is new


def check_tutorial():
    assert Path("runs/digits/report.html").exists()
    labels = pd.read_csv("labels.csv")
    numbers = labels["id"].str.removesuffix(".png").astype(int)
    assert (load_digits().target[numbers] == labels["label"]).mean() >= 0.9


def check_images():
    seen, why = (pd.read_csv(name) for name in ("seen.csv", "why.csv"))
    for table, stranger in ((seen, "p9"), (why, "p3")):
        known, strangers = table[table["true"] != stranger], table[table["true"] == stranger]
        assert (known["label"] == known["true"]).mean() >= 0.9
        assert stranger not in set(table["label"])
        assert known["rejected"].mean() < strangers["rejected"].mean()
    assert (why["sample_1"].str[:2] == why["label"]).all()
    assert "data:image/" in Path("why.html").read_text(encoding="utf-8")


def check_scene():
    assert set(pd.read_csv("runs/scene/methods.csv")["holdout"]) == {"pixels", "blocks"}
    with Image.open("map.png") as picture:
        assert min(picture.size) >= 48


def check_table():
    patients = pd.read_csv("patients.csv")
    is_ill = patients["group"].str[1:].astype(int) % 3 == 0
    assert list(patients["n_samples"]) == [3] * 10
    assert ((patients["label"] == "ill") == is_ill).all()
    assert pd.read_csv("runs/clinic/importance.csv")["feature"][0] == "ferritin"


def check_signals():
    oils = pd.read_csv("oils.csv")
    assert (oils["id"].str.split("-").str[0] == oils["label"]).all()
    assert "1640 to 1676 cm⁻¹" in list(pd.read_csv("runs/oils/importance.csv")["feature"][:5])


CHECKS = {
    "README.md": check_readme,
    "tutorial.md": check_tutorial,
    "images.md": check_images,
    "scenes.md": check_scene,
    "tables.md": check_table,
    "signals.md": check_signals,
}


def promised_files(text):
    """Yield the files that a page lists in its tables whose first column is `File`."""
    tables = re.findall(r"^\| File(?: in `(.*?)`)? \|.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    for folder, rows in tables:
        for name in re.findall(r"^\| `(.*?)`", rows, re.MULTILINE):
            yield Path(folder, name)


@pytest.mark.slow
@pytest.mark.parametrize("page", [name for name in WRITTEN_PAGES if BLOCK.search(TEXT[name])])
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    for write in (write_images, write_scene, write_visits, write_spectra):
        write(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    text = re.sub(r"(?<=127\.0\.0\.1)(\W+)8000", rf"\g<1>{free_ports(1)[0]}", TEXT[page])
    namespace = {}
    printed = ""
    written = set()
    with ExitStack() as cleanup:
        for language, code in BLOCK.findall(text):
            if named := re.match(r"# (\S+\.(py|toml))\n", code):
                (tmp_path / named[1]).write_text(code, encoding="utf-8")
            elif language == "python":
                exec(code, namespace)
            elif language == "text":
                assert lines_not_printed(code, printed) == [], printed
            elif code.endswith("&\n"):
                start_in_background(code, tmp_path, cleanup)
            elif "python3 -m venv" not in code:  # test_install.py and .ci/run run those
                printed = shell(code, tmp_path)
            fill_in_labels(tmp_path / "next.csv")
            fill_in_correction(tmp_path / "doubts.csv")
            written |= {path for path in promised_files(TEXT[page]) if path.exists()}
    assert written == set(promised_files(TEXT[page]))
    if page in CHECKS:
        CHECKS[page]()


@pytest.mark.slow
def test_the_commands_for_public_data_run_and_twin_files_agree(real_data, tmp_path):
    (tmp_path / "data").symlink_to(real_data)
    results = {}
    for number, data in enumerate(PUBLIC_DATA):
        flags = f"--resamples 1 --no-report --out run-{number}"
        shell(f"crdask sweep --train data/{data} {flags}", tmp_path)
        results[Path(data.split()[0]).stem] = pd.read_csv(tmp_path / f"run-{number}/results.csv")
    assert results["yaleb_rows"].equals(results["yaleb_columns"])
    assert results["Data_Cortex_Nuclear"].equals(results["Data_Cortex_Nuclear_semicolon"])
    assert all(table["test_accuracy"].max() > 0.5 for table in results.values())


# What can be checked without running anything


def test_a_transcript_may_differ_from_the_output_only_in_its_figures():
    printed = "Read 1,797 samples.\n  9.5  Stack\nDone."
    assert lines_not_printed("Read 200 samples.\n...\n 97.25 Stack\n", printed) == []
    assert lines_not_printed("Read 200 images.\nDone.\n", printed) == ["Read 200 images."]


@pytest.mark.parametrize("page", [*PAGES.values(), ROOT / "CHANGELOG.md"], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for target, anchor in links:
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs


def test_the_pages_that_the_code_names_exist():
    files = [*ROOT.glob("crdask/**/*.py"), *ROOT.glob("benchmarks/*.py"), *ROOT.glob("jobs/*.*")]
    code = " ".join(path.read_text(encoding="utf-8") for path in files)
    assert set(re.findall(r"docs/([\w-]+\.md)", code)) <= set(PAGES)


def exists(path):
    return any(next(folder.glob(path.rstrip("/")), None) for folder in (ROOT, ROOT / "crdask"))


@pytest.mark.parametrize("page", PAGES)
def test_the_source_files_that_a_page_names_exist(page):
    paths = re.findall(r"`([\w/]+/\w+\.py)`", TEXT[page])
    assert [path for path in paths if not exists(path)] == []


def test_every_path_and_name_on_the_architecture_page_exists():
    """A name such as `Model.fit` must have all its parts defined in one file."""
    definition = re.compile(
        r"^ *(?:def |class )(\w+)|^(\w+)(?::| =)|^    (revision):", re.MULTILINE
    )
    sources = (path.read_text(encoding="utf-8") for path in ROOT.glob("crdask/**/*.py"))
    defined = [{"".join(match) for match in definition.findall(source)} for source in sources]
    quoted = set(re.findall(r"`([\w./]+)`", TEXT["architecture.md"]))
    quoted -= {"NUMBA_CACHE_DIR", "CRDASK_DATA"}
    paths = {text for text in quoted if "/" in text or text.endswith(".py")}
    assert [path for path in paths if not exists(path)] == []
    names = [set(name.split(".")) for name in quoted - paths]
    assert [name for name in names if not any(name <= in_file for in_file in defined)] == []
    packages = {f"{path.parent.name}/" for path in ROOT.glob("crdask/*/__init__.py")}
    assert packages <= paths


def test_the_readme_lists_every_page():
    assert all(f"](docs/{page})" in TEXT["README.md"] for page in PAGES if page != "README.md")


def test_every_flag_and_every_method_is_in_the_manual():
    manual = " ".join(TEXT.values())
    for flag in FLAGS:
        assert re.search(f"--(no-)?{flag.replace('validation-', 'test-')}\\b", manual), flag
    assert all(f"`{name}" in TEXT["methods.md"] for name in METHODS)


@pytest.mark.parametrize("page", WRITTEN_PAGES)
def test_every_flag_in_a_pages_prose_exists(page):
    named = re.findall(r"`--(?:no-)?([a-z-]+)", TEXT[page])
    assert set(named) - {"help"} <= FLAGS


def test_every_spelling_in_the_manual_is_accepted():
    spelling = re.compile(rf"`((?:{'|'.join(METHODS)})(?::[^`@]*)?)[`@]")
    spellings = spelling.findall(" ".join(TEXT[page] for page in WRITTEN_PAGES))
    assert len(spellings) > 40
    for text in spellings:
        assert parse_candidates(text, lambda name: np.ones(3))
