"""From a job and its data to a plan, refusing whatever cannot work before anything is written."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np

from crdask.arrays import Floats
from crdask.errors import InputError
from crdask.methods.base import Shape
from crdask.methods.kernels import evenly
from crdask.methods.registry import Candidate, distinct, parse_candidates
from crdask.methods.weights import Given
from crdask.model import sensor, splits
from crdask.model.census import ROLES
from crdask.model.defaults import default_pool
from crdask.model.scaling import SCALING_ROWS, choose_scaling
from crdask.model.sensor import Setting, check_dimension
from crdask.model.splits import Size, Split, SplitRecipe, draw_split
from crdask.pipeline.options import Job
from crdask.pipeline.sweep.intake import Intake
from crdask.readers import read_matrix
from crdask.store.plan import SCORED, Cell, Entry, Plan, SplitPlan
from crdask.store.records import digest
from crdask.store.run import RunStore
from crdask.store.scores import block_rows

SMALL_DATA = 3000
SMALL_DATA_RESAMPLES = 5


@dataclass(frozen=True)
class Resolved:
    """The parts of a job that can be checked before its data is read."""

    job: Job
    candidates: list[Candidate]
    baselines: list[Candidate]
    phi: Floats | None

    @classmethod
    def of(cls, job: Job) -> "Resolved":
        def matrix(name: str) -> Floats:
            beside = Path(job.data_dir or "", name)
            return read_matrix(str(beside) if beside.exists() else name)

        phi = read_matrix(job.phi) if isinstance(job.phi, str) else job.phi
        if phi is not None:
            phi = np.array(phi, dtype=float, ndmin=2, order="C")
            if phi.ndim != 2 or not np.isfinite(phi).all():
                raise InputError("--phi must be a matrix of finite numbers")
        pool, baselines = (parse_candidates(s, matrix) for s in (job.candidate, job.baseline))
        return cls(job, pool, baselines, phi)

    @cached_property
    def phi_name(self) -> str | None:
        if self.phi is None:
            return None
        return digest([self.phi.shape, Given("phi", self.phi.ravel()).digest])

    def matrices(self) -> dict[str, Floats]:
        """The user's own matrices, by the names that they are stored under."""
        named = [*self.candidates, *self.baselines]
        found = {given.digest: given.values for c in named for given in c.method.given}
        return found if self.phi is None else found | {str(self.phi_name): self.phi}


@dataclass
class Planner:
    """Builds the cells. `candidates` gathers the code behind their entries, by spelling."""

    request: Resolved
    intake: Intake
    store: RunStore
    candidates: dict[str, Candidate] = field(default_factory=dict)
    shapes: list[Shape] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    objections: dict[str, str] = field(default_factory=dict)

    def plan(self) -> Plan:
        job = self.request.job
        self._check_sources()
        sizes = dict.fromkeys(job.train_per_class or (None,))
        cells = tuple(cell for size in sizes for cell in self._cells(size))
        for spelling, objection in self.objections.items():
            if spelling not in self.candidates:
                raise InputError(f"candidate {spelling}: {objection}")
            self.notes.append(f"{spelling} is left out of some settings: {objection}.")
        if not all(any(entry.blended for entry in cell.entries) for cell in cells):
            spelling, objection = next(iter(self.objections.items()))
            raise InputError(f"a setting is left with no candidate; for {spelling}, {objection}")
        return Plan(
            name=self.intake.name,
            cells=cells,
            job=job.in_words(),
            layout=self.intake.parts["train"].layout,
            notes=(*self.intake.description(), *dict.fromkeys(self.notes)),
        )

    def splits(self, recipe: SplitRecipe) -> Iterator[Split]:
        job, census = self.request.job, self.intake.census
        small = len(census.labels) <= SMALL_DATA and not census.counts["test"]
        several = small and job.order == "random" and not job.folds
        rounds = job.resamples or (SMALL_DATA_RESAMPLES if several else 1)
        for resample in range(rounds * (job.folds or 1)):
            yield draw_split(census, recipe, job.seed, resample)

    @property
    def _n_raw_features(self) -> int:
        return self.intake.identity.sources["train"].n_features

    def _check_sources(self) -> None:
        job, phi, has_test = self.request.job, self.request.phi, "test" in self.intake.parts
        if job.folds and has_test:
            raise InputError("--folds tests within the training file, but there is test data too")
        if job.measured and not has_test:
            raise InputError("--measured describes the --test file, and there is none")
        if phi is not None and phi.shape[1] != self._n_raw_features:
            raise InputError(
                f"--phi is {phi.shape[0]}x{phi.shape[1]} but the samples have "
                f"{self._n_raw_features} features; it needs one row for each measurement"
            )
        named = [*self.request.candidates, *self.request.baselines]
        if job.measured and any(candidate.method.needs_full for candidate in named):
            raise InputError("residual=full needs whole test samples, and --measured has none")

    def _split_plan(self, recipe: SplitRecipe) -> tuple[SplitPlan, Split]:
        counts: dict[str, list[int]] = {role: [] for role in ROLES}
        holdouts = []
        for split in self.splits(recipe):
            holdouts.append(len(split.holdouts()))
            for role in ROLES:
                counts[role].append(len(split.rows(role)))
        first = next(self.splits(recipe))
        key = digest([splits.REVISION, _in_use(asdict(recipe))])
        n_classes = self.intake.census.n_classes
        rows = {role: block_rows(counts[role][0], n_classes) for role in SCORED}
        stored = self.store.read(f"splits/{key}") or {}
        plan = SplitPlan(
            key=key,
            recipe=recipe,
            counts={role: tuple(found) for role, found in counts.items()},
            holdouts=tuple(holdouts),
            block_rows=stored.get("block_rows", rows),
            cross_fitted=first.cross_fitted,
        )
        return plan, first

    def _note_leaks(self, split: Split) -> None:
        train, census = split.rows("train"), self.intake.census
        for role in SCORED[split.cross_fitted :]:
            rows = split.rows(role)
            if repeats := self.intake.repeats(rows, train):
                occur = "sample also occurs" if repeats == 1 else "samples also occur"
                self.notes.append(f"{repeats:,} {role} {occur} in the training set.")
            elif census.grouped and (
                shared := np.isin(census.units[rows], census.units[train]).sum()
            ):
                self.notes.append(
                    f"{shared:,} {role} samples are of a group that is also in training."
                )
        if not len(split.rows("validation")):
            self.notes.append("No sample can be spared to validate, so blends weigh all alike.")

    def _cells(self, size: Size) -> Iterator[Cell]:
        job, census = self.request.job, self.intake.census
        recipe = SplitRecipe(
            size,
            job.validation_per_class,
            job.test_per_class,
            job.order,
            job.folds,
            job.limit_per_class,
        )
        split, first = self._split_plan(recipe)
        self._note_leaks(first)
        train, refit = first.rows("train"), job.refit and not split.cross_fitted
        sizes = census.class_sizes(train)
        largest = sizes + census.class_sizes(first.rows("validation")) * refit
        for setting in self._settings(first):
            check_dimension(setting, self._n_raw_features, len(train), census.n_classes)
            phi = self.request.phi_name if setting.projection == "file" else None
            context = [self.store.identity.fingerprint, split.key, sensor.REVISION, phi]
            context.append(_in_use(asdict(setting)))
            extras = _in_use({"refit": refit, "measured": job.measured})
            n_features = setting.n_features(self._n_raw_features)
            shape, most = (
                Shape(n_features, tuple(n.tolist()), census.counts["train"], self._n_raw_features)
                for n in (sizes, largest)
            )
            self.shapes.append(most)
            yield Cell(
                split=split,
                setting=setting,
                n_realizations=job.realizations if setting.random else 1,
                entries=tuple(self._entries(self.request.candidates or default_pool(shape), most)),
                contexts={"validation": digest([*context, {}]), "test": digest([*context, extras])},
                phi=phi,
                refit=refit,
                measured=job.measured,
            )

    def _settings(self, split: Split) -> list[Setting]:
        job, found = self.request.job, []
        rows = split.rows("train")
        samples = self.intake.training_samples(rows[evenly(len(rows), SCALING_ROWS)])
        images = self.intake.parts["train"].layout.image_shape is not None
        for projection in job.projections:
            for dim in self._dims(projection):
                scale = job.scale
                if scale == "auto":
                    width = dim or self._n_raw_features
                    scale, reason = choose_scaling(samples, width, images, projection)
                    self.notes.append(f"Scale: {scale}, since {reason}.")
                for noise, bits in product(job.noise or [None], job.bits or [0]):
                    found.append(Setting(scale, projection, dim, noise, bits or None, job.impute))
        return list(dict.fromkeys(found))

    def _dims(self, projection: str) -> Sequence[int | None]:
        if projection == "none":
            return [None]
        if projection == "file" and self.request.phi is not None:
            return [len(self.request.phi)]
        most = min(self.intake.census.n_classes - 1, self._n_raw_features)
        return self.request.job.dim or [most]

    def _entries(self, pool: list[Candidate], shape: Shape) -> Iterator[Entry]:
        for candidate in distinct([*pool, *self.request.baselines]):
            if objection := candidate.method.objection(shape):
                self.objections.setdefault(candidate.spelling, objection)
            else:
                self.candidates[candidate.spelling] = candidate
                yield Entry.of(candidate, blended=any(candidate is each for each in pool))


def _in_use(options: dict[str, object]) -> dict[str, object]:
    """Without the options that are off, so that a new option changes no stored key."""
    return {key: value for key, value in options.items() if value}
