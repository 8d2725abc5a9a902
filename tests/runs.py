"""One small study, and ways to compare the runs that it makes."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from synthetic import subspace_data

import crdask
from crdask.files import open_folder

TABLES = ("results.csv", "methods.csv", "paths.csv", "weights.csv", "predictions.csv")
OWN = "paced:Centroids"
_BLOCK = re.compile(r"\w+_(validation|test|damaged)_\w{16}/c[.\d]+")


@dataclass(frozen=True)
class Study:
    """A sweep's flags."""

    flags: dict

    @classmethod
    def written_to(cls, folder, test_per_class=300):
        """Sixteen classes, so that 4,800 test samples make three blocks."""
        for seed, (name, size) in enumerate({"train": 12, "test": test_per_class}.items()):
            X, y = subspace_data([size] * 16, n_features=12, noise=0.25, seed=seed, rank=2)
            np.savez(folder / f"{name}.npz", X=X.astype(np.float32), y=y)
        files = {name: str(folder / f"{name}.npz") for name in ("train", "test")}
        setting = {"validation_per_class": 4, "scale": "unit", "dim": [8], "realizations": 3}
        methods = {"candidate": ["nsc:rank=2", "ridge", OWN], "combiner": ["crboost"]}
        return cls(files | setting | methods | {"report": False, "quiet": True})

    def but(self, **flags):
        return replace(self, flags=self.flags | flags)

    def sweep(self, out, **flags):
        return crdask.sweep(out=out, **self.flags | flags)

    def arguments(self, out, **flags):
        words = []
        for name, value in (self.flags | flags | {"out": out}).items():
            flag = name.replace("_", "-")
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            elif value is not None:
                words += [f"--{flag}={v}" for v in (value if isinstance(value, list) else [value])]
        return words


def block_keys(run):
    return sorted(filter(_BLOCK.fullmatch, open_folder(f"{run}/residuals.zarr").sizes()))


def block_files(run):
    """Each block's file with its inode and time, of which writing it again changes at least one."""
    paths = (Path(run, "residuals.zarr", key) for key in block_keys(run))
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


def assert_same_run(found, expected):
    """Every block and every table is the same, byte for byte."""
    assert block_keys(found) == block_keys(expected) != []
    folders = open_folder(found), open_folder(expected)
    for key in (*(f"residuals.zarr/{key}" for key in block_keys(expected)), *TABLES):
        assert folders[0].get(key) == folders[1].get(key) is not None, key


class Brake:
    """Slows `paced:Centroids` in the processes that are started with its `environment`."""

    def __init__(self, folder):
        self.path = Path(folder, "brake")
        self.path.touch()
        self.environment = {"BRAKE": self.path}

    def callers(self):
        return [int(line) for line in self.path.read_text().split()]

    def release(self):
        self.path.unlink()
