"""Check that a change to the code changes no result: python -m benchmarks pinned FILE [JOB]...

The first call runs jobs that cover every path, and records in FILE a hash of each stored chunk,
table, prediction and exported array, and the content of each JSON record. Later calls run the jobs
again and list what differs. A record may gain fields. Hashes depend on the processor and on the
libraries, so record and compare on one machine.
"""

import contextlib
import hashlib
import json
import logging
import sys
import tempfile
from pathlib import Path

import click
import dask.array as da
import numpy as np
import pandas as pd
import scipy
from PIL import Image

import crdask

QUIET = {"quiet": True, "workers": 1}
POOL = ["nsc:rank=2", "ridge:kernel=rbf,eps=0.1", "lasso:eps=0.1"]
LINEAR = ["nsc:rank=2", "ridge"]
# These fields hold times, paths and versions, or hashes of records that hold them.
UNSTABLE = {"timings", "seconds", "costs", "run", "versions", "sha256", "key", "predictions"}
JOBS = {}


def job(function):
    JOBS[function.__name__] = function
    return function


def gaussians(n_samples, width=12, n_classes=3, seed=0):
    labels = np.arange(n_samples) % n_classes
    noise = np.random.RandomState(seed).standard_normal((n_samples, width))
    return noise + 2 * np.eye(width)[labels], labels


def sweep(train, new, predict=None, **flags):
    """Sweep, and then export and predict, both from the run and from the model."""
    crdask.sweep(train=train, out="run", **{"report": False, "resamples": 1} | flags | QUIET)
    crdask.export("run", "model")
    crdask.predict("run", new, out="split.csv", rows="split", **QUIET)
    crdask.predict("model", new, out="model.csv", probabilities=True, **(predict or {}), **QUIET)


def fit(model, samples, labels, new, name="fitted"):
    model.fit(samples, labels).save(name)
    np.save(f"{name}.npy", np.asarray(model.predict_proba(new)))
    return model


@job
def table():
    samples, labels = gaussians(90)
    frame = pd.DataFrame(samples.round(3)).add_prefix("x").assign(label=[f"c{n}" for n in labels])
    frame["town"] = np.array(["Ayr", "Bath", "Cork", "Derby"])[np.arange(90) % 4]
    frame["patient_id"] = [f"P{n % 45:02}" for n in range(90)]
    frame.loc[5, "x3"] = np.nan
    frame[:72].to_csv("table.csv", index=False)
    frame[72:75].to_csv("few.csv", index=False)
    frame[72:].to_csv("many.csv", index=False)
    explaining = {"explain": True, "false_accept": 0.2, "reject_concentration": 0.3}
    sweep("table.csv", "many.csv", explaining, impute=True, resamples=2, report=True)
    crdask.update("model", add="few.csv", out="few")
    crdask.update("model", add="many.csv", remove="c2", out="many")
    crdask.reduce("run", importance=True, report=False, out="importance", **QUIET)


@job
def projections():
    train, new = gaussians(90), gaussians(30, seed=1)
    flags = {"projection": ["gaussian", "pca", "lda"], "dim": 2, "realizations": 3}
    sweep(train, new[0], candidate=POOL, noise="20dB", bits=6, metric="balanced", **flags)
    crdask.export("run", "fused", fuse=2, setting="projection=gaussian")
    crdask.update("fused", add=new, out="grown")
    crdask.reduce("run", compare=(POOL[0], "stack"), report=True, out="compared", **QUIET)


@job
def given_files():
    train, validation, test = (gaussians(45, seed=seed) for seed in range(3))
    candidates = [*POOL, "ridge:residual=full"]
    sweep(train, test[0], validation=validation, test=test, candidate=candidates, refit=True, dim=6)


@job
def sensor():
    train, (samples, labels) = gaussians(60), gaussians(30, seed=1)
    phi = np.random.RandomState(0).standard_normal((5, 12))
    flags = {"phi": phi, "test": (samples @ phi.T, labels), "measured": True, "candidate": POOL}
    crdask.sweep(train=train, out="run", report=False, **flags, **QUIET)
    crdask.predict("run", samples @ phi.T, measured=True, out="measured.csv", **QUIET)
    crdask.export("run", "model")


@job
def folds():
    samples, labels = gaussians(30)
    replicates = samples.repeat(3, axis=0) + 0.01 * gaussians(90, seed=1)[0]
    sweep((replicates, labels.repeat(3)), samples, candidate=POOL, baseline="knn", folds=3)


@job
def images():
    samples, labels = gaussians(48, 256, n_classes=4)
    pixels = (128 + 25 * samples).clip(0, 255).astype("u1").reshape(-1, 16, 16)
    for number, (image, label) in enumerate(zip(pixels, labels, strict=True)):
        path = Path("late" if label == 3 else "faces", f"p{label}", f"{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    flags = {"view": ["raw", "hog"], "candidate": POOL[:2], "report": True}
    sweep("faces", "late", {"explain": True}, **flags)
    crdask.update("model", add="late", out="grown")
    crdask.reduce("run", importance=True, report=False, out="importance", **QUIET)
    fit(crdask.CRBoostClassifier(), pixels, labels, pixels[:5])


@job
def scene():
    truth = np.kron([[1, 2], [3, 1]], np.ones((20, 20), int))
    noise = np.random.RandomState(0).standard_normal((40, 40, 6))
    cube = np.cos(truth[..., None] * np.arange(6)) + noise
    np.save("cube.npy", cube)
    np.save("truth.npy", truth * (noise[..., 0] > 0.5))
    flags = {"view": ["raw", "window:size=3"], "candidate": POOL[:2], "train_per_class": 15}
    sweep("cube.npy", "cube.npy", label_file="truth.npy", report=True, **flags)
    crdask.predict("model", "cube.npy", out="map.png", **QUIET)
    crdask.reduce("run", importance=True, report=False, out="importance", **QUIET)
    lazy = crdask.load_model("model").predict_proba(da.from_array(cube, chunks=(15, 40, 6)))
    np.save("lazy.npy", lazy.compute())


@job
def sparse():
    labels = np.arange(60) % 3
    samples = scipy.sparse.random(60, 50_000, density=4e-4, format="lil", random_state=0)
    samples[np.arange(60), labels] = 1
    samples = samples.tocsr()
    sweep((samples[:45], labels[:45]), samples[45:], candidate=POOL)
    crdask.update("model", add=(samples[45:], labels[45:]), out="grown")
    flags = {"candidate": LINEAR, "dim": 100, "realizations": 1, "resamples": 1, "report": False}
    crdask.sweep(train=(samples, labels), out="projected", **flags, **QUIET)
    crdask.export("projected", "wide")
    fit(crdask.CRBoostClassifier(), samples, labels, samples[:5])


@job
def moments():
    """The training set has over 2²⁷ numbers with its features, so no process holds it."""
    random = np.random.RandomState(0)
    labels = np.arange(700_000) % 3
    samples = random.randint(200, size=(len(labels), 200), dtype=np.uint8)
    samples[np.arange(len(labels)), labels] += 50
    flags = {"candidate": LINEAR, "dim": 8, "realizations": 1, "test_per_class": 300}
    sweep((samples, labels), samples[:20], group="none", **flags)


@job
def estimators():
    (samples, labels), new = gaussians(75), gaussians(12, seed=1)[0]
    for kind in (crdask.NSCClassifier, crdask.CROCClassifier, crdask.CollaborativeClassifier):
        fit(kind(), samples, labels, new, kind.__name__)
    model = fit(crdask.CRBoostClassifier(), samples, labels, new)
    model.explain(new).to_csv("explained.csv")
    np.savez(
        "answers.npz",
        *(answer(new) for answer in (model.residuals, model.sparsity_concentration)),
        model.rejected(new, 0.2),
    )
    model.add(new[:3], [0, 1, 2]).save("added")
    model.remove(1).save("removed")
    np.save("residuals.npy", crdask.residuals(samples, labels, new, POOL))


@job
def dask_arrays():
    samples, labels = gaussians(12_000)
    lazy = da.from_array(samples, chunks=(2500, 12))
    fit(crdask.CRBoostClassifier(candidates=LINEAR, dim=6), lazy, labels, lazy[:3000], "moments")
    fit(crdask.CRBoostClassifier(candidates=POOL), lazy[:90], labels[:90], lazy[:9], "gathered")


@job
def own_class():
    train, new = gaussians(60), gaussians(9, seed=1)
    trust = ["sklearn.naive_bayes:GaussianNB", "sklearn.decomposition:PCA"]
    flags = {"candidate": [trust[0], "ridge"], "view": ["raw", f"{trust[1]}:n_components=4"]}
    crdask.sweep(train=train, out="run", report=False, resamples=1, **flags, **QUIET)
    crdask.export("run", "model", trust=trust)
    crdask.update("model", add=new, out="grown", trust=trust)
    crdask.predict("grown", new[0], out="labels.csv", trust=trust, **QUIET)


def leaves(name, value):
    """Yield each stable value of a JSON record with its path."""
    if isinstance(value, dict):
        for key in value.keys() - UNSTABLE:
            if not key.endswith((".html", ".pdf", ".tex", ".md", ".json", "timings.csv")):
                yield from leaves(f"{name}.{key}", value[key])
    elif isinstance(value, list) and any(isinstance(each, dict) for each in value):
        for number, each in enumerate(value):
            yield from leaves(f"{name}[{number}]", each)
    else:
        yield name, value


def pins_of(folder: Path) -> dict:
    """Pages and figures are left out, since they hold times and are for people."""
    pins = {}
    for path in sorted(each for each in folder.rglob("*") if each.is_file()):
        name = path.relative_to(folder).as_posix()
        if path.suffix == ".json":
            pins |= dict(leaves(name, json.loads(path.read_text("utf-8"))))
        elif path.suffix == ".npz":
            with np.load(path) as arrays:
                pins[name] = [hashlib.sha256(a.tobytes()).hexdigest() for a in arrays.values()]
        elif path.suffix not in (".html", ".pdf") and not path.name.startswith((".", "timings.")):
            pins[name] = hashlib.sha256(path.read_bytes()).hexdigest()
    return pins


@click.command(help=__doc__)
@click.argument("file", type=Path)
@click.argument("names", nargs=-1, type=click.Choice(list(JOBS)), metavar="[JOB]...")
def main(file: Path, names: tuple[str, ...]) -> None:
    logging.getLogger("crdask").setLevel(logging.ERROR)
    recorded = json.loads(file.read_text("utf-8")) if file.exists() else None
    found, n_changed = {}, 0
    for name in names or JOBS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            JOBS[name]()
            found[name] = pins = pins_of(Path(folder))
        before = pins if recorded is None else recorded[name]
        changed = [key for key, value in before.items() if pins.get(key, "absent") != value]
        n_changed += len(changed)
        click.echo(f"{name}: {len(changed)} of {len(before)} values differ")
        for key in changed[:8]:
            click.echo(f"  {key}: {before[key]} is now {pins.get(key, 'absent')}"[:240])
    if recorded is None:
        file.write_text(json.dumps(found), "utf-8")
    sys.exit(bool(n_changed))


if __name__ == "__main__":
    main()
