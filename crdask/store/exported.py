"""An exported model: a folder of JSON, .npy and sparse .npz files, none of them a pickle."""

import hashlib
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
from pydantic import Field, ValidationError

from crdask.arrays import Array
from crdask.combine.blend import Metric
from crdask.errors import InputError
from crdask.files import Folder
from crdask.layout import Layout
from crdask.methods.pool import Log
from crdask.methods.registry import Candidate, MatrixSource, restored
from crdask.model.census import row_hashes, units_of
from crdask.model.cross_fitting import Mapper
from crdask.model.fitting import Realization, Training
from crdask.model.model import Model, TrainingSet, ViewModel
from crdask.model.sensor import Recipe, Sensor, Setting
from crdask.model.viewing import fit_view
from crdask.model.wide_phi import DrawnPhi, PartialPhi
from crdask.sparse_samples import Sparse, as_sparse, is_sparse, used_columns
from crdask.store.choice import StoredBlend
from crdask.store.records import Stored
from crdask.views.base import Batch
from crdask.views.registry import RAW, NamedView, restored_view

FORMAT = 2
CARD = "model.json"

Restored = tuple[tuple[NamedView, tuple[Candidate, ...]], ...]


class ViewCard(Stored):
    """`candidates` holds each one's identity by its spelling; only those with weight."""

    spelling: str
    identity: dict[str, Any]
    scale: str
    candidates: dict[str, dict[str, Any]]


class Card(StoredBlend):
    """A model in words: all but its arrays. Its weights run over each view's candidates in turn.

    combiner : the one that learned the weights; `tuned` for a single candidate.
    realizations : the Φ that it uses, which are fused if there are several.
    gap : how far apart the folds of a scene are kept, if they are.
    layout, reading : what the training samples were, and how their file was read.
    files : the SHA-256 of each array's file.
    """

    format: int = FORMAT
    description: str
    combiner: str
    metric: Metric
    seed: int
    setting: Setting
    realizations: tuple[int, ...]
    gap: int | None = None
    views: list[ViewCard]
    classes: list[str]
    layout: Layout
    reading: dict[str, Any]
    files: dict[str, str] = Field(default_factory=dict)

    def restore(self, matrices: MatrixSource, trusted: Iterable[str]) -> Restored:
        """The views with their candidates, importing only the code that is `trusted`."""
        return tuple(
            (
                restored_view(view.spelling, view.identity, trusted),
                tuple(restored(*item, matrices, trusted) for item in view.candidates.items()),
            )
            for view in self.views
        )


def _from_format_1(card: dict[str, Any]) -> dict[str, Any]:
    """Its description starts with its method. It recorded no metric, seed or realization."""
    method, candidates = card["description"].partition(", ")[0], card["candidates"]
    raw = {"spelling": RAW.spelling, "identity": RAW.view.identity(), "candidates": candidates}
    return card | {
        "format": FORMAT,
        "combiner": "tuned" if method in candidates else method,
        "metric": "accuracy",
        "seed": 0,
        "realizations": list(range(card["n_fused"])),
        "views": [raw | {"scale": card["setting"]["scale"]}],
    }


def _suffix(place: int, view: NamedView) -> str:
    """What the names of a view's files end in."""
    return "" if view.spelling == RAW.spelling else f"_{place}"


def _file(name: str, values: Array) -> tuple[str, bytes]:
    buffer = io.BytesIO()
    if is_sparse(values):
        scipy.sparse.save_npz(buffer, values)
        return f"{name}.npz", buffer.getvalue()
    np.save(buffer, values, allow_pickle=False)
    return f"{name}.npy", buffer.getvalue()


def _phi_hashes(recipes: Iterable[Recipe]) -> Array | None:
    """Of the Φ that are too wide to save, and are drawn again."""
    hashes = [each.phi_hash() for each in recipes if isinstance(each.phi, DrawnPhi)]
    return np.array(hashes, dtype=np.uint64) if hashes else None


def _arrays(model: Model) -> Iterator[tuple[str, Array | None]]:
    for name in ("samples", "labels", "rows"):
        yield name, getattr(model.known.training, name)
    for name in ("units", "ids", "groups", "places"):
        yield name, getattr(model.known, name)
    for place, view in enumerate(model.views):
        yield from ((name + _suffix(place, view.view), values) for name, values in _own(view))
        yield from (
            (given.digest, given.values) for c in view.candidates for given in c.method.given
        )


def _own(view: ViewModel) -> Iterator[tuple[str, Array | None]]:
    sensors = view.sensors()
    yield "features", view.training.samples if view.view.view.stored else None
    yield "fill", sensors[0].fill
    yield "phi_hashes", _phi_hashes(view.recipes)
    if isinstance(phi := sensors[0].phi, DrawnPhi | PartialPhi):
        return
    if phi is None and is_sparse(view.training.samples):  # its scaling acts in the span
        return
    # The centre and the gain are for other programs: a refit finds the same again.
    fitted = [Realization(view.recipes[0], view.training, s).fit((), Log()) for s in sensors]
    scalings = [each.scaling for each in fitted]
    for name, owners in (("phi", sensors), ("centre", scalings), ("gain", scalings)):
        parts = [part for each in owners if (part := getattr(each, name)) is not None]
        yield name, np.concatenate(parts) if parts else None


def save_model(folder: Folder, card: Card, model: Model) -> None:
    """An earlier export in the folder is replaced; nothing else is.

    The card goes first, so that an export cut short is known as ours, and by its hashes as unfit.
    """
    earlier = Exported.open(folder).card.files if CARD in folder.children() else {}
    if others := folder.holds_others_files((CARD, *earlier)):
        raise InputError(f"{folder} holds other files ({others[0]}); give --out a new folder")
    files = dict(_file(name, values) for name, values in _arrays(model) if values is not None)
    for name in set(earlier) & set(folder.children()) - set(files):
        folder.delete(name)
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    folder.put(CARD, card.model_copy(update={"files": hashes}).model_dump_json(indent=1).encode())
    for name, content in files.items():
        folder.put(name, content)


@dataclass(frozen=True, eq=False)
class Exported:
    folder: Folder
    card: Card
    restored: Restored = ()

    def __str__(self) -> str:
        return f"the model {self.folder}"

    @classmethod
    def open(cls, folder: Folder) -> "Exported":
        content = folder.get(CARD)
        if content is None:
            raise InputError(f"{folder} is not an exported model: it has no {CARD}")
        try:
            if (version := (card := json.loads(content))["format"]) <= FORMAT:
                return cls(
                    folder, Card.model_validate(_from_format_1(card) if version == 1 else card)
                )
        except (ValueError, KeyError, TypeError, AttributeError, ValidationError):
            raise InputError(f"{folder}/{CARD} is damaged or is not crdask's") from None
        raise InputError(
            f"{folder} has model format {version}, newer than {FORMAT}; upgrade crdask"
        )

    def is_there(self) -> bool:
        return self.folder.is_file(CARD)

    def trusting(self, trusted: Sequence[str]) -> "Exported":
        return replace(self, restored=self.card.restore(self._array, trusted))

    @property
    def key(self) -> str:
        return self.card.model_dump_json()

    def load(self, mapper: Mapper) -> Model:
        card = self.card
        samples = self._sparse("samples") if "samples.npz" in card.files else self._array("samples")
        labels, rows = map(self._array, ("labels", "rows"))
        units, ids, groups, places = map(self._optional, ("units", "ids", "groups", "places"))
        training = Training(samples, labels, rows, len(card.classes))
        units = units_of(row_hashes(samples)) if units is None else units
        known = TrainingSet(training, card.layout, units, ids, groups, places, card.gap)
        views = mapper(lambda place: self._view(place, training), range(len(card.views)))
        return Model(tuple(views), card.blend, known)

    def _view(self, place: int, training: Training) -> ViewModel:
        card, (view, candidates) = self.card, self.restored[place]
        names = (name + _suffix(place, view) for name in ("features", "fill", "phi", "phi_hashes"))
        features, fill, phi, hashes = map(self._optional, names)
        transform = fit_view(view.view, training.samples, card.layout, card.seed)
        features = transform(Batch(training.samples)) if features is None else features
        phis = [None] if phi is None else np.split(phi, len(card.realizations))
        setting = replace(card.setting, scale=card.views[place].scale)
        own = phi if setting.projection == "file" else None
        recipes = tuple(
            Recipe.drawn(setting, card.seed, n, features.shape[1], own, hashes is not None)
            for n in card.realizations
        )
        if hashes is not None:
            for recipe in recipes:
                recipe.expect(used_columns(as_sparse(features)))
            if not np.array_equal(hashes, np.asarray(_phi_hashes(recipes))):
                raise InputError(f"this machine draws another Φ than {self}; use the same NumPy")
        # A Φ that was too wide to save is drawn or learned again.
        saved = () if setting.dim and phi is None else tuple(Sensor(each, fill) for each in phis)
        viewed = replace(training, samples=features)
        return ViewModel(view, transform, viewed, recipes, candidates, saved)

    def _optional(self, name: str) -> Array | None:
        return self._array(name) if f"{name}.npy" in self.card.files else None

    def _array(self, name: str) -> Array:
        return np.asarray(np.load(self._checked(f"{name}.npy"), allow_pickle=False))

    def _sparse(self, name: str) -> Sparse:
        rows = scipy.sparse.load_npz(self._checked(f"{name}.npz"))
        rows.check_format()  # SciPy's kernels trust the indices
        return as_sparse(rows)

    def _checked(self, name: str) -> io.BytesIO:
        content = self.folder.get(name) or b""
        if hashlib.sha256(content).hexdigest() != self.card.files.get(name):
            raise InputError(f"{self.folder}/{name} is missing or damaged; export it again")
        return io.BytesIO(content)
