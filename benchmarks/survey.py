"""Every feature's wait on made data of each kind and size, beside a random forest's.

Each feature is timed once, as a Python function and as an estimator's method. It is timed as a
command too on the small and the wide table or, if `command` is named, on any input. The yardstick
is scikit-learn's forest of 100 trees, which learns the same samples and labels the same new ones.
Beside a command, it also imports scikit-learn in a new process. Ratios are of processor time over
all threads, which a busy machine changes least. An earlier job must have compiled the kernels.

NAMES narrow the survey to some kinds (table, images, signals, scene), sizes (small, large, wide),
routes (command, function, estimator) or features, as in `survey scene large predict export`.
"""

import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import cached_property, partial
from io import StringIO
from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist
from sklearn.ensemble import RandomForestClassifier

import crdask
from benchmarks.datasets import Labelled
from benchmarks.harness import duration, print_table, run_job, run_python, scratch_folder

FEATURES = (
    "sweep",
    "reduce",
    "importance",
    "compare",
    "export",
    "load",
    "predict",
    "explain",
    "reject",
    "per-group",
    "suggest",
    "audit",
    "add",
    "relabel",
    "remove",
)
ROUTES = ("command", "function", "estimator")
N_CLASSES = 6
N_STYLES = 4  # the patterns around which one class's samples lie
GROUP_SIZE = 5  # new samples of one subject
N_LONGEST = 10


@dataclass(frozen=True)
class Input:
    """A made data set. For a scene, `n_samples` is its number of pixels, half of them labelled."""

    kind: str
    size: str
    n_samples: int
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.kind}, {self.n_samples:,} of {'x'.join(map(str, self.shape))}"

    def draw(self, count: int, seed: int) -> Labelled:
        """Return `count` noisy copies of the classes' patterns, with noise drawn from `seed`."""
        patterns = np.random.RandomState(0).randn(N_CLASSES * N_STYLES, *self.shape)
        random = np.random.RandomState(seed)
        styles = np.arange(count) // GROUP_SIZE % len(patterns)
        noise = random.randn(count, *self.shape)
        if self.kind == "table":
            matters = np.arange(self.shape[0]) < 3 * self.shape[0] ** 0.5
            return Labelled(np.exp((patterns[styles] * matters + noise) / 2), styles % N_CLASSES)
        widths = [0, *[2] * len(self.shape)]
        patterns, noise = (gaussian_filter(each, widths) for each in (patterns, noise))
        shifts = random.randint(-3, 4, count)
        shifted = np.array(list(map(np.roll, patterns[styles], shifts)))
        samples = (shifted + 2 * noise) / patterns.std()
        if self.kind == "images":
            samples = (128 + 16 * samples).clip(0, 255).astype(np.uint8)
        return Labelled(samples, styles % N_CLASSES)

    def draw_scene(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a cube of irregular fields, and a map in which half the fields have a class."""
        random = np.random.RandomState(0)
        side, n_fields = round(self.n_samples**0.5), 2 * N_CLASSES * N_STYLES
        places = np.indices((side, side)).reshape(2, -1).T
        fields = cdist(places, random.uniform(0, side, (n_fields, 2))).argmin(axis=1)
        spectra = random.randn(N_CLASSES, *self.shape)[fields % N_CLASSES]
        spectra += 0.5 * random.randn(n_fields, *self.shape)[fields]
        spectra += 2 * random.randn(*spectra.shape)
        cube = 1000 + 100 * gaussian_filter(spectra, [0, 2]).astype(np.float32)
        labels = np.where(fields < n_fields // 2, 1 + fields % N_CLASSES, 0)
        return cube.reshape(side, side, -1), labels.reshape(side, side)


INPUTS = (
    Input("table", "small", 240, (15,)),
    Input("images", "small", 120, (28, 28)),
    Input("signals", "small", 120, (150,)),
    Input("scene", "small", 1600, (50,)),
    Input("table", "wide", 120, (5000,)),
    Input("table", "large", 6000, (40,)),
    Input("images", "large", 480, (64, 64)),
    Input("signals", "large", 480, (400,)),
    Input("scene", "large", 14_400, (100,)),
)


@dataclass(frozen=True)
class Wait:
    """The seconds that some work takes on the wall clock, and on the processor."""

    seconds: float
    processor_seconds: float

    @classmethod
    def of(cls, work: Callable[[], object]) -> "Wait":
        """Time `work` and any processes that it starts, with its progress bars hidden."""

        def processor() -> float:
            times = os.times()
            return time.process_time() + times.children_user + times.children_system

        start, processor_start = time.perf_counter(), processor()
        with redirect_stderr(StringIO()):
            work()
        return cls(time.perf_counter() - start, processor() - processor_start)


@dataclass(frozen=True)
class Job:
    """One of crdask's commands, which is also the function of the same name."""

    name: str
    arguments: list[Path]
    flags: dict[str, object]

    def as_function(self) -> None:
        getattr(crdask, self.name)(*self.arguments, **self.flags)

    def as_command(self) -> None:
        words = []
        for name, value in self.flags.items():
            flag = name.replace("_", "-")
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            else:
                words.append(f"--{flag}={value}")
        run_job(self.name, *self.arguments, *words)


class Study:
    """One input's files, with the run and the models that later features start from.

    Each is made when it is first needed, outside the time of the feature that needs it.
    """

    def __init__(self, data: Input, folder: Path):
        self.data, self.folder = data, folder
        self.is_scene = data.kind == "scene"
        self.corrections = folder / "corrections.csv"
        self.corrections.write_text("row,label\n0,1\n")
        if self.is_scene:
            self._write_scene()
        else:
            self._write_samples()

    def _write_samples(self) -> None:
        n_samples = self.data.n_samples
        self.train = self.data.draw(n_samples, seed=1)
        new = self.data.draw(n_samples // 2, seed=2)
        self.new, self.subjects = new.samples, np.arange(len(new.labels)) // GROUP_SIZE
        self.added = self.data.draw(n_samples // 20, seed=3)
        kind = {"kind": "signal"} if self.data.kind == "signals" else {}
        self.sweep_flags = {"train": self._write("train", self.train), **kind}
        self.new_file = self._write("new", new)
        self.grouped_file = self._write("grouped", new, subject=self.subjects)
        self.added_file = self._write("added", self.added)

    def _write(self, name: str, data: Labelled, **columns: np.ndarray) -> Path:
        if self.data.kind == "table":
            table = pd.DataFrame(data.samples).add_prefix("x").assign(label=data.labels, **columns)
            table.to_csv(self.folder / f"{name}.csv", index=False, float_format="%.4g")
            return self.folder / f"{name}.csv"
        np.savez(self.folder / f"{name}.npz", X=data.samples, y=data.labels, **columns)
        return self.folder / f"{name}.npz"

    def _write_scene(self) -> None:
        """Write a scene, which is swept with few pixels of each class and then mapped whole."""
        self.new, labels = self.data.draw_scene()
        self.train = Labelled(self.new[labels > 0], labels[labels > 0])
        self.new_file = self.folder / "cube.npy"
        np.save(self.new_file, self.new)
        np.save(self.folder / "map.npy", labels)
        self.sweep_flags = {"train": self.new_file, "label_file": self.folder / "map.npy"}
        self.sweep_flags |= {"train_per_class": 10, "resamples": 2}
        self.corrections.write_text(f"row,label\n0,{self.train.labels[0] % N_CLASSES + 1}\n")

    @cached_property
    def run(self) -> Path:
        """The run that the functions' sweep has left, or else a new one."""
        run = self.folder / "sweep-function"
        if not run.exists():
            crdask.sweep(**self.sweep_flags, report=False, out=run, quiet=True)
        return run

    @cached_property
    def model(self) -> Path:
        """The model that the functions' export has left, or else a new one."""
        model = self.folder / "export-function"
        if not model.exists():
            Wait.of(partial(crdask.export, self.run, model))
        return model

    @cached_property
    def other_run(self) -> Path:
        """A run on other data, to compare with."""
        run, samples = self.folder / "other", INPUTS[0].draw(60, seed=4)
        crdask.sweep(train=samples, resamples=1, report=False, out=run, quiet=True)
        return run

    def job(self, feature: str, route: str) -> Job | None:
        """Return the job for a `feature`, with an output for this `route`, if there is one."""
        out = self.folder / f"{feature}-{route}"
        table = out.with_suffix(".csv")
        match feature:
            case "sweep":
                return Job("sweep", [], self.sweep_flags | {"out": out})
            case "reduce":
                return Job("reduce", [self.run], {})
            case "importance":
                return Job("reduce", [self.run], {"importance": True, "report": False, "out": out})
            case "compare":
                return Job("compare", [self.run, self.other_run], {"out": out})
            case "export":
                return Job("export", [self.run], {"out": out})
            case "predict":
                return Job("predict", [self.model, self.new_file], {"out": table})
            case "explain":
                return Job("predict", [self.model, self.new_file], {"explain": True, "out": table})
            case "reject":
                flags = {"false_accept": 0.1, "out": table}
                return Job("predict", [self.model, self.new_file], flags)
            case "per-group" if not self.is_scene:
                flags = {"per_group": True, "group": "subject", "out": table}
                return Job("predict", [self.model, self.grouped_file], flags)
            case "suggest":
                return Job("suggest", [self.model, self.new_file], {"out": table})
            case "audit":
                return Job("audit", [self.model], {"out": table})
            case "add" if not self.is_scene:
                return Job("update", [self.model], {"add": self.added_file, "out": out})
            case "relabel":
                return Job("update", [self.model], {"relabel": self.corrections, "out": out})
            case "remove" if not self.is_scene:
                return Job("update", [self.model], {"remove": 0, "out": out})
        return None

    def method(self, feature: str) -> Callable[[], object] | None:
        """Return an estimator's call for a `feature`, or None if it has none for this input."""
        if feature == "load":
            model = self.model
            return lambda: crdask.load_model(model).predict(self.new[:1])
        if feature == "sweep" and not self.is_scene:
            estimator = crdask.CRBoostClassifier(kind=self.sweep_flags.get("kind"), n_jobs=-1)
            return partial(estimator.fit, *self.train)
        calls = {
            "predict": lambda model: model.predict(self.new),
            "explain": lambda model: model.explain(self.new),
            "reject": lambda model: model.rejected(self.new, false_accept=0.1),
            "suggest": lambda model: model.suggest(self.new),
            "audit": lambda model: model.audit(),
        }
        if not self.is_scene:
            calls |= {
                "per-group": lambda model: model.predict(self.new, groups=self.subjects),
                "add": lambda model: model.add(*self.added),
                "relabel": lambda model: model.relabel([0], [1]),
                "remove": lambda model: model.remove([0]),
            }
        if feature not in calls:
            return None
        return partial(calls[feature], crdask.load_model(self.model).set_params(n_jobs=-1))

    def work(self, feature: str, route: str) -> Callable[[], object] | None:
        """Return what a user does for a `feature` by a `route`, or None if it is not offered."""
        if route == "estimator":
            return self.method(feature)
        job = self.job(feature, route)
        if job is None:
            return None
        return job.as_function if route == "function" else job.as_command

    def forest(self) -> None:
        """Learn the training samples with the yardstick, and label the new ones."""
        samples, labels = self.train
        n_features = samples[0].size
        forest = RandomForestClassifier(random_state=0).fit(samples.reshape(-1, n_features), labels)
        forest.predict(self.new.reshape(-1, n_features))


@dataclass(frozen=True)
class Result:
    """One feature's wait, and the processor seconds of its yardstick."""

    data: Input
    feature: str
    route: str
    wait: Wait
    yardstick: float

    def cells(self) -> list[str]:
        """Return this result's row of the table."""
        times = self.wait.seconds, self.wait.processor_seconds, self.yardstick
        ratio = self.wait.processor_seconds / self.yardstick
        return [str(self.data), self.feature, self.route, *map(duration, times), f"{ratio:.1f}x"]


def chosen(options: Collection[str], names: Collection[str]) -> list[str]:
    """Return the `options` that are among the `names`, or all of them if none is."""
    return [option for option in options if option in names] or list(options)


def survey(data: Input, names: Collection[str], import_seconds: float) -> Iterator[Result]:
    """Yield the results for one input.

    Parameters
    ----------
    data
    names
        Any routes and features to keep to.
    import_seconds
        What is added to a command's yardstick.
    """
    routes = chosen(ROUTES, names)
    if (data.kind != "table" or data.size == "large") and "command" not in names:
        routes = [route for route in routes if route != "command"]
    with scratch_folder() as folder:
        study = Study(data, folder)
        forest_seconds = Wait.of(study.forest).processor_seconds
        for feature in chosen(FEATURES, names):
            for route in routes:
                if work := study.work(feature, route):
                    start_up = import_seconds if route == "command" else 0
                    yield Result(data, feature, route, Wait.of(work), forest_seconds + start_up)


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
def main(names: tuple[str, ...]) -> None:
    kinds, sizes = ({getattr(data, field) for data in INPUTS} for field in ("kind", "size"))
    known = [*sorted(kinds), *sorted(sizes), *ROUTES, *FEATURES]
    if unknown := [name for name in names if name not in known]:
        raise click.UsageError(f"{unknown[0]} is none of {', '.join(known)}")
    inputs = [
        data
        for data in INPUTS
        if data.kind in chosen(kinds, names) and data.size in chosen(sizes, names)
    ]
    list(survey(INPUTS[0], ["function", "explain"], 0))  # so that no function's time has imports
    importing = Wait.of(partial(run_python, "-c", "import sklearn.ensemble")).processor_seconds
    results = []

    def rows() -> Iterator[list[str]]:
        for data in inputs:
            for result in survey(data, names, importing):
                results.append(result)
                yield result.cells()

    columns = ["Input", "Feature", "Route", "Wait", "Processor", "Forest", "Ratio"]
    print_table(columns, rows(), left=(0, 1, 2))
    if len(results) > N_LONGEST:
        click.echo("The longest waits beyond the forest's:\n")
        results.sort(key=lambda result: result.yardstick - result.wait.processor_seconds)
        print_table(columns, map(Result.cells, results[:N_LONGEST]), left=(0, 1, 2))
