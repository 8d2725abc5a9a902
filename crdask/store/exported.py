"""An exported model: a folder of JSON and .npy files, none of them a pickle."""

import hashlib
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from crdask.arrays import Array
from crdask.combine.blend import Blend, Domain
from crdask.errors import InputError
from crdask.files import Folder
from crdask.layout import Layout
from crdask.methods.pool import Log
from crdask.methods.registry import Candidate, MatrixSource, restored
from crdask.model.fitting import Realization, Training
from crdask.model.model import Model
from crdask.model.sensor import Recipe, Sensor, Setting

FORMAT = 1
CARD = "model.json"


class Card(BaseModel):
    """A model in words: all but its arrays.

    candidates : each one's identity by its spelling; only those with weight.
    layout, reading : what the training file's features were, and how it was read.
    files : the SHA-256 of each array's file.
    """

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    description: str
    setting: Setting
    n_fused: int
    candidates: dict[str, dict[str, Any]]
    weights: list[float]
    intercepts: list[float] | None
    domain: Domain
    sharpness: float | None
    classes: list[str]
    layout: Layout
    reading: dict[str, Any]
    files: dict[str, str] = {}

    @property
    def blend(self) -> Blend:
        intercepts = None if self.intercepts is None else np.array(self.intercepts)
        return Blend(np.array(self.weights), intercepts, self.domain, self.sharpness)

    def restore(self, matrices: MatrixSource, trusted: Iterable[str]) -> tuple[Candidate, ...]:
        return tuple(restored(*item, matrices, trusted) for item in self.candidates.items())


def _npy(values: Array) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, values, allow_pickle=False)
    return buffer.getvalue()


def _arrays(model: Model) -> dict[str, Array]:
    training, first = model.training, model.sensors[0]
    arrays = {"samples": training.samples, "labels": training.labels, "rows": training.rows}
    arrays |= {given.digest: given.values for c in model.candidates for given in c.method.given}
    if first.fill is not None:
        arrays["fill"] = first.fill
    if phis := [sensor.phi for sensor in model.sensors if sensor.phi is not None]:
        arrays["phi"] = np.vstack(phis)
    # For other programs: a refit finds the same centre and gain again.
    recipe = Recipe(model.setting)
    scalings = [Realization(recipe, training, s).fit((), Log()).scaling for s in model.sensors]
    for name in ("centre", "gain"):
        if parts := [part for each in scalings if (part := getattr(each, name)) is not None]:
            arrays[name] = np.concatenate(parts)
    return arrays


def save_model(folder: Folder, card: Card, model: Model) -> None:
    """An earlier export in the folder is replaced; nothing else is.

    The card goes first, so that an export cut short is known as ours, and by its hashes as unfit.
    """
    earlier = Exported.open(folder).card.files if CARD in folder.children() else {}
    if others := folder.holds_others_files((CARD, *earlier)):
        raise InputError(f"{folder} holds other files ({others[0]}); give --out a new folder")
    files = {f"{name}.npy": _npy(values) for name, values in _arrays(model).items()}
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
    candidates: tuple[Candidate, ...] = ()

    @classmethod
    def open(cls, folder: Folder) -> "Exported":
        content = folder.get(CARD)
        if content is None:
            raise InputError(f"{folder} is not an exported model: it has no {CARD}")
        try:
            if (version := json.loads(content)["format"]) <= FORMAT:
                return cls(folder, Card.model_validate_json(content))
        except (ValueError, KeyError, TypeError, ValidationError):
            raise InputError(f"{folder}/{CARD} is damaged or is not crdask's") from None
        raise InputError(
            f"{folder} has model format {version}, newer than {FORMAT}; upgrade crdask"
        )

    def trusting(self, trusted: Sequence[str]) -> "Exported":
        """With the candidates made, importing only the code that is named."""
        return Exported(self.folder, self.card, self.card.restore(self._array, trusted))

    @property
    def key(self) -> str:
        return self.card.model_dump_json()

    def load(self) -> Model:
        card = self.card
        fill = self._array("fill") if "fill.npy" in card.files else None
        phis = np.split(self._array("phi"), card.n_fused) if "phi.npy" in card.files else [None]
        samples, labels, rows = map(self._array, ("samples", "labels", "rows"))
        training = Training(samples, labels, rows, len(card.classes))
        sensors = tuple(Sensor(phi, fill) for phi in phis)
        return Model(card.setting, sensors, self.candidates, card.blend, training)

    def _array(self, name: str) -> Array:
        content = self.folder.get(f"{name}.npy") or b""
        if hashlib.sha256(content).hexdigest() != self.card.files.get(f"{name}.npy"):
            raise InputError(f"{self.folder}/{name}.npy is missing or damaged; export it again")
        return np.asarray(np.load(io.BytesIO(content), allow_pickle=False))
