"""Real processes for tests: commands, Dask clusters and an S3 server, on loopback.

Importing Dask takes seconds, so Python programs are forked from a process that has done it once.
"""

import json
import multiprocessing
import os
import runpy
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

TESTS = str(Path(__file__).parent)
PATIENCE = 120

PRELOADED = [
    "crdask.api",
    "crdask.jobs.display",
    "crdask.parallel.cluster",
    "crdask.pipeline.predict.job",
    "crdask.pipeline.sweep.job",
    "dask.array",
    "dask.cli",
    "scipy.linalg",
    "scipy.optimize",
    "scipy.stats",
    "zarr",
]

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(PRELOADED)


def can_unshare():
    command = ["unshare", "--mount", "--net", "true"]
    with suppress(FileNotFoundError):
        return not subprocess.run(command, capture_output=True).returncode
    return False


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE} s for {what}")
        time.sleep(0.03)
    return found


def free_ports(number):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(number)
        ]
        return [server.getsockname()[1] for server in servers]


def _become(module, arguments, environment, folder, log, first):
    """Turn a fork into `python -m module arguments`."""
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    added = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.path[:] = [folder, *added, *(entry for entry in sys.path if entry != TESTS)]
    sys.argv, sys.orig_argv = [module, *arguments], [sys.executable, "-m", module, *arguments]
    if first:
        first()
    runpy.run_module(module, run_name="__main__", alter_sys=True)


class Process:
    """The leader of a process group of its own. `poll` gives its exit status, or None."""

    def __init__(self, pid, poll, log):
        self.pid, self.poll, self.log = pid, poll, log

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait(self):
        try:
            wait_until(lambda: self.poll() is not None, "a process to end")
        except TimeoutError as error:
            raise TimeoutError(f"{error}; it printed:\n{self.output}") from None
        return self.poll()

    def ends(self, status=0):
        """What it printed, once it has ended with this status and without a traceback."""
        assert self.wait() == status, self.output
        assert "Traceback" not in self.output, self.output
        return self.output

    def reaches(self, condition, what):
        """Wait for something that this process must live to bring about."""
        wait_until(lambda: self.poll() is not None or condition(), what)
        assert self.poll() is None, f"it ended before {what}:\n{self.output}"

    def says(self, text):
        self.reaches(lambda: text in self.output, repr(text))

    def kill(self):
        if self.poll() is None:
            for send in (os.killpg, os.kill):  # a new fork may not lead its group yet
                with suppress(ProcessLookupError):
                    send(self.pid, signal.SIGKILL)
        self.wait()


class Processes(ExitStack):
    """Starts processes in `folder`, and kills what is left of them when it closes."""

    def __init__(self, folder, forks=_forks):
        super().__init__()
        self.folder, self._forks, self._numbers = Path(folder), forks, count()

    def _new_log(self):
        log = self.folder / f"process-{next(self._numbers)}.log"
        log.write_bytes(b"")
        return log

    def _adopt(self, process):
        self.callback(process.kill)
        return process

    def program(self, *command, **environment):
        log = self._new_log()
        with log.open("ab") as file:
            child = subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env=_with(environment),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        return self._adopt(Process(child.pid, child.poll, log))

    def module(self, name, *arguments, first=None, **environment):
        """`first` is called in the new process, before the module runs."""
        log = self._new_log()
        given = (name, list(map(str, arguments)), _with(environment), str(self.folder), log, first)
        child = self._forks.Process(target=_become, args=given)
        child.start()
        return self._adopt(Process(child.pid, lambda: child.exitcode, log))

    def job(self, name, *arguments, **environment):
        """One of crdask's commands. Unlike a worker, it can import the tests' own candidates."""
        return self.module(f"crdask.jobs.{name}", *arguments, PYTHONPATH=TESTS, **environment)


def _with(environment):
    return {**os.environ, **{name: str(value) for name, value in environment.items()}}


class Cluster:
    """A `dask scheduler`, to which `dask worker` processes can be added."""

    def __init__(self, processes, *options):
        self.processes = processes
        self.file = processes.folder / "scheduler.json"
        self.file.unlink(missing_ok=True)
        self.scheduler = processes.module(
            "dask", "scheduler", "--port=0", *self._common(), *options
        )
        self.scheduler.reaches(self._announced, "the scheduler file")
        self.address = json.loads(self.file.read_text())["address"]

    def _announced(self):
        return self.file.exists() and self.file.read_text().rstrip().endswith("}")

    def _common(self):
        loopback = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
        return [*loopback, f"--scheduler-file={self.file}"]

    def worker_arguments(self):
        scratch = f"--local-directory={self.processes.folder}"
        return ["worker", "--no-nanny", "--nthreads=1", scratch, *self._common()]

    def add_worker(self, *options, **environment):
        worker = self.processes.module("dask", *self.worker_arguments(), *options, **environment)
        worker.says("Registered to")
        return worker


def start_s3(processes):
    """Start SeaweedFS with an empty bucket named `bucket`; return the settings of its clients."""
    servers = ("s3", "master", "volume", "filer")
    names = [f"{server}.port{kind}" for server in servers for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    settings = {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        # Whatever keys a test takes away, nobody looks for the user's or asks a cloud for some.
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_METADATA_ENDPOINT": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ALLOW_HTTP": "true",
    }
    server = processes.program(
        *("weed", "server", f"-dir={processes.folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-s3", "-s3.port.iceberg=0"),
        *("-volume.max=100", "-volume.preStopSeconds=0", "-volume.minFreeSpace=0"),
        *("-master.raftHashicorp", "-master.electionTimeout=1s"),  # or it takes 15 s to start
        *(f"-{name}={port}" for name, port in ports.items()),
        **settings,
    )
    first_file = f"http://127.0.0.1:{ports['filer.port']}/buckets/bucket/ready"
    server.reaches(lambda: _accepts(first_file) and _listens(ports["s3.port"]), "S3 to answer")
    _write_first_object(settings)
    return settings


def _write_first_object(settings):
    """The server takes a quarter of a minute over its first, which would upset a test's limits."""
    from obstore.store import S3Store

    keys = {"access_key_id": "dummy", "secret_access_key": "dummy"}
    client = {"allow_http": True, "timeout": f"{PATIENCE}s"}
    store = S3Store("bucket", endpoint=settings["AWS_ENDPOINT_URL"], client_options=client, **keys)
    store.put("ready", b"1")


def _accepts(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), opener.open(urllib.request.Request(url, b"1", method="PUT"), None, 30):
        return True
    return False


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
