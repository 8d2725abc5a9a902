import re

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import harness
from benchmarks.__main__ import main

MODULES = {path.stem: path for path in (harness.CLONE / "benchmarks").glob("*.py")}


def test_one_command_imports_and_lists_every_benchmark():
    result = CliRunner().invoke(main, ["--help"], catch_exceptions=False)
    listed = re.findall(r"^  (\S+)", result.output.partition("Commands:")[2], re.MULTILINE)
    shared = {"__main__", "harness", "launcher", "datasets", "peers"}
    assert {name.replace("-", "_") for name in listed} == MODULES.keys() - shared


def test_a_benchmark_prints_a_markdown_table():
    result = CliRunner().invoke(main, ["intervals", "--studies=5"], catch_exceptions=False)
    assert "\n|---|--:|--:|--:|--:|\n| 1 split of 96 | " in result.output


@pytest.mark.slow
def test_a_part_of_the_survey_is_run_by_name():
    names = ["survey", "table", "small", "predict", "remove"]
    result = CliRunner().invoke(main, names, catch_exceptions=False)
    rows = re.findall(r"^\| table, 240 of 15 \| (\S+) \| (\S+) \|", result.output, re.MULTILINE)
    routes = ("command", "function", "estimator")
    assert rows == [(feature, route) for feature in ("predict", "remove") for route in routes]


def test_a_command_is_charged_its_own_memory_and_not_its_parents():
    ballast = np.ones(200_000_000, np.uint8)
    process = harness.run_python("-c", "print(len(b'x' * 50_000_000))")
    assert process.output == "50000000\n"
    assert 50e6 < process.peak_bytes < ballast.nbytes / 2


def test_a_command_that_fails_shows_its_error():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        harness.run_python("-c", "1 / 0")


def test_a_comparison_gives_both_times_and_their_ratio():
    cells = harness.Comparison("work", "peer", 0.5, 2.0).cells()
    assert cells == ["work", "peer", "500 ms", "2 s", "4x", ""]
