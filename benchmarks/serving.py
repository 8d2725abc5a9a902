"""Loading an exported model and answering one query, beside a model that is fitted as it loads.

The first table has processor times. The second has the wall clock's, for the service of
docs/serving.md over the loopback interface.
"""

import http.client
import re
import socket
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import click
import numpy as np
import psutil

import crdask
from benchmarks import datasets
from benchmarks.harness import (
    CLONE,
    duration,
    medians_in_turns,
    print_table,
    python_server,
    run_python,
    scratch_folder,
    timed,
)
from crdask.files import open_folder
from crdask.store.model.exported import ExportedModel
from crdask.store.model.folder import ModelFolder
from crdask.store.model.serialize import FITS, LEARNED

N_QUERIES = 100
START_SECONDS = 120  # the longest that the service may take to listen
ANSWER_ONCE = """
import sys, time, numpy, crdask
model, query = sys.argv[1:]
crdask.load_model(model).predict(numpy.load(query) if query.endswith(".npy") else [query])
print(time.process_time())
"""


@dataclass(frozen=True)
class Task:
    """A fitted model and some queries, each of which is an array of one sample or an image file."""

    name: str
    model: crdask.CRBoostClassifier
    queries: Sequence[np.ndarray | Path]


def of_arrays(name: str, train: datasets.Labelled, test: datasets.Labelled, **options) -> Task:
    model = crdask.CRBoostClassifier(**options).fit(*train)
    return Task(name, model, [sample[None] for sample in test.samples[:N_QUERIES]])


def split(data: datasets.Labelled, n_training: int) -> datasets.TrainAndTest:
    order = np.random.RandomState(0).permutation(len(data.labels))
    return data.take(order[:n_training]), data.take(order[n_training:])


def tasks() -> Iterator[Task]:
    yield of_arrays("Table: 2,000 rows of satimage", *split(datasets.uci_table("satimage"), 2000))
    yield of_arrays("Signals: 200 of OSULeaf", *datasets.signal_set("OSULeaf"), kind="signal")
    rows, people = datasets.small_yale_b()
    faces = datasets.Labelled(rows.reshape(-1, 32, 32), people)
    yield of_arrays("Faces: 570 of Yale B, 32x32", *split(faces, 570))
    train, test = (
        sorted(datasets.data_folder().glob(f"flowers/{part}/*/*")) for part in ("train", "test")
    )
    model = crdask.CRBoostClassifier().fit(train, [path.parent.name for path in train])
    yield Task("Photographs: 150 flowers", model, test[:: len(test) // N_QUERIES])


def save_without_fits(model: Path, copy: Path) -> None:
    """Save a copy of a model that holds only its samples and weights."""
    whole = ExportedModel.open(open_folder(model)).read()
    derived = (FITS, LEARNED, "features")
    arrays = {name: each for name, each in whole.arrays.items() if not name.startswith(derived)}
    ModelFolder(open_folder(copy)).save(replace(whole, arrays=arrays))


def start_seconds(model: Path, query: Path) -> float:
    return float(run_python("-c", ANSWER_ONCE, model, query).output)


def measure(task: Task, folder: Path) -> list[str]:
    """Save the task's model as `model` in the folder, and return its row of the table."""
    stored, bare, first = folder / "model", folder / "bare", task.queries[0]
    task.model.save(stored)
    save_without_fits(stored, bare)
    if not isinstance(first, Path):
        np.save(folder / "query.npy", first)
        first = folder / "query.npy"
    starts = medians_in_turns(*(partial(start_seconds, each, first) for each in (stored, bare)))

    load_seconds = timed(partial(crdask.load_model, stored), time.process_time)
    model = crdask.load_model(stored)
    queries = [each.read_bytes() if isinstance(each, Path) else each for each in task.queries]
    calls = (partial(model.predict, query) for query in queries)
    latency = statistics.median(timed(call, time.process_time) for call in calls)
    megabytes = sum(path.stat().st_size for path in stored.iterdir()) / 1e6
    return [task.name, f"{megabytes:.0f} MB", *map(duration, [*starts, load_seconds, latency])]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def guides_service(folder: Path) -> Iterator[int]:
    """Run the service of docs/serving.md on the `model` in a folder, and yield its port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    page = (CLONE / "docs/serving.md").read_text(encoding="utf-8")
    (code,) = re.findall(r"^# service\.py\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    log = folder / "service.log"
    with chdir(folder), python_server("-c", code.replace("8000", str(port)), log=log) as service:
        deadline = time.monotonic() + START_SECONDS
        while not is_listening(port):
            if service.status() == "zombie" or time.monotonic() > deadline:
                raise RuntimeError(f"the service did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield port


def post(connection: http.client.HTTPConnection, content: bytes) -> tuple[int, bytes]:
    """Send a file's content to the service, and return the status and the body of its answer."""
    connection.request("POST", "/", content)
    response = connection.getresponse()
    return response.status, response.read()


def print_service(folder: Path, photographs: Sequence[Path]) -> None:
    contents = [path.read_bytes() for path in photographs]
    with guides_service(folder) as port:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        assert all(post(connection, content)[0] == 200 for content in contents[:5])
        service = max(psutil.Process().children(), key=psutil.Process.create_time)
        before = sum(service.cpu_times()[:2])
        seconds = [timed(partial(post, connection, content)) for content in contents]
        work = (sum(service.cpu_times()[:2]) - before) / len(contents)
        connection.close()
    row = ["One photograph", *map(duration, [*np.percentile(seconds, [50, 95]), work])]
    print_table(["Over HTTP", "Median", "95th percentile", "Mean processor time"], [row])


@click.command(help=__doc__)
def main() -> None:
    columns = ["Model", "Folder", "Start to first answer", "If fitted on loading", "Loading alone"]
    with scratch_folder() as folder:
        rows = []
        for task in tasks():
            rows.append(measure(task, folder))
        print_table([*columns, "One query"], rows)
        print_service(folder, task.queries)
