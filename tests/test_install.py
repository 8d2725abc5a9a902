"""The demo, from a new environment outside the checkout."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.slow


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_demo_ran(folder):
    (summary,) = folder.glob("runs/digits-*/summary.json")
    assert json.loads(summary.read_text(encoding="utf-8"))["chosen"]["test"] > 0.95
    assert summary.with_name("report.html").exists()
    shutil.rmtree(folder / "runs")


def test_the_demo_runs_from_the_readme_from_a_wheel_and_from_a_git_url(tmp_path):
    clone, elsewhere = tmp_path / "clone", tmp_path / "elsewhere"
    run("git", "clone", ROOT, clone, cwd=tmp_path)
    lines = (clone / "README.md").read_text(encoding="utf-8").splitlines()
    first = next(line for line in lines if line.startswith("python3 -m venv"))
    assert "The model's accuracy is" in run("bash", "-ec", first, cwd=clone)
    assert_demo_ran(clone)

    elsewhere.mkdir()
    pip = (clone / ".venv/bin/python", "-m", "pip", "--quiet")
    run(*pip, "wheel", "--no-deps", clone, cwd=tmp_path)
    for source in (*tmp_path.glob("crdask-*.whl"), f"git+{clone.as_uri()}"):
        run(*pip, "install", "--force-reinstall", "--no-deps", source, cwd=elsewhere)
        run(clone / ".venv/bin/crdask", "sweep", cwd=elsewhere)
        assert_demo_ran(elsewhere)
