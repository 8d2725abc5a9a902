"""The job files under jobs/, beside Chi and Porikli's own figures."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from PIL import Image
from synthetic import faces, subspace_data

import crdask
from crdask.config.job_file import load_job
from crdask.readers.dataset import read_dataset

SCRIPT = Path(__file__).parents[1] / "jobs/paper.py"
paper = runpy.run_path(str(SCRIPT))


@pytest.mark.parametrize("name", paper["JOBS"])
def test_a_job_file_is_sound_and_finds_its_data_under_the_data_folder(name):
    assert load_job(paper["JOBS"][name], {"data_dir": "/data"}).train.startswith("/data/")


@pytest.mark.slow
def test_one_command_runs_the_ar_jobs_on_a_made_file_and_skips_the_rest(processes, tmp_path):
    variables = {}
    for seed, part in enumerate(("train", "test")):
        samples, labels = subspace_data([7] * 60, n_features=60 * 43, seed=seed)
        variables[f"New{part.title()}_DAT"] = np.clip(128 + 20 * samples.T, 0, 255).astype(np.uint8)
        variables[f"{part}labels"] = labels[None] + 1.0
    scipy.io.savemat(tmp_path / "AR_DAT.mat", variables)
    said = processes.program(sys.executable, SCRIPT, "--data-dir", tmp_path).ends()
    assert said.count("Skipped") == len(paper["JOBS"]) - 2
    assert "figure7, all 2,580 features" in said
    for figure in ("figure7/figures/paths-by-setting.pdf", "figure9/figures/dim.pdf"):
        assert (tmp_path / "runs/paper" / figure).exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["occlusion", "corruption"])
def test_the_jobs_on_damage_split_yale_b_by_the_angle_of_the_light(real_data, name):
    def angles(samples):
        found = [re.search(r"A([+-]\d+)E([+-]\d+)", path).groups() for path in samples.ids]
        return np.degrees(np.arccos(np.cos(np.radians(np.array(found, int))).prod(axis=1))).round()

    job = load_job(SCRIPT.with_name(f"{name}.toml"), {"data_dir": real_data})
    data = read_dataset(job.train, None, job.test, job)
    assert (len(data.train), len(data.test)) == (719, 380)
    assert angles(data.train).max() == 25 < angles(data.test).min()
    assert angles(data.test).max() == 50


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "numbers"), [("sunglasses", {"08", "21"}), ("scarf", {"11", "24"})]
)
def test_the_jobs_on_disguises_run_on_a_made_folder_with_the_names_of_ar(tmp_path, name, numbers):
    people = ["M-001", "M-002", "W-001", "W-002"]
    (tmp_path / "AR").mkdir()
    for index, (image, label) in enumerate(zip(*faces(26, n_people=4), strict=True)):
        number = index // 4 + 1
        if (number - 1) % 13 >= 7:
            image[slice(4, 7) if (number - 1) % 13 < 10 else slice(10, 16)] = 20
        picture = Image.fromarray(image).resize((120, 165)).convert("RGB")
        picture.save(tmp_path / "AR" / f"{people[label]}-{number:02}.bmp")
    job = SCRIPT.with_name(f"ar-{name}.toml")
    run = crdask.sweep(job, data_dir=tmp_path, out=tmp_path / "run", report=False, quiet=True)
    assert set(run.results["n_train"]) == {4 * 8}
    assert {file[6:8] for file in run.predictions["id"]} == numbers
    assert list(run.predictions["label"]) == [file[:5] for file in run.predictions["id"]]


@pytest.fixture
def accuracies(real_data, tmp_path):
    """For each of a table's settings: our figures, and the differences from the paper's."""

    def run(name):
        done = paper["run_job"](name, real_data, tmp_path, quiet=True)
        for published in paper["PAPER"][name]:
            figures = published.figures
            ours = {method: paper["ours"](done, published.setting, method)[0] for method in figures}
            yield ours, {m: abs(ours[m] - theirs) for m, theirs in figures.items() if theirs}

    return run


@pytest.mark.slow
def test_table_2_is_reproduced_on_eigenvectors(accuracies):
    (ours, gaps), _ = accuracies("table2")
    assert ours["nsc"] == pytest.approx(83.82, abs=1e-9)
    assert max(gaps.values()) <= 0.5


@pytest.mark.slow
def test_table_6_is_reproduced_once_each_samples_residuals_are_shares(accuracies):
    ((ours, gaps),) = accuracies("table6")
    assert max(gap for method, gap in gaps.items() if not method.startswith("crboost")) <= 2
    assert ours["crboost:domain=shares"] == pytest.approx(75.07, abs=2)
    assert ours["crboost-t:domain=shares"] == pytest.approx(75.85, abs=2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["table4", "table5"])
def test_tables_4_and_5_are_reproduced_and_each_blend_beats_every_candidate(accuracies, name):
    for ours, gaps in accuracies(name):
        assert max(gaps.values()) <= 2
        blends = [ours.pop(method) for method in ("crboost", "crboost-t", "stack")]
        assert min(blends) > max(ours.values())
