"""From a job and its data to a plan, refusing whatever cannot work before anything is written."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

import numpy as np

from crdask.arrays import Ints
from crdask.errors import InputError
from crdask.methods.base import Shape
from crdask.methods.kernels import evenly
from crdask.methods.registry import Candidate
from crdask.model.fitting import shares_fit
from crdask.model.training_mode import Demand
from crdask.pipeline.resolved import Preview, Resolved
from crdask.pipeline.sweep.ingest import Intake
from crdask.pipeline.sweep.leaks import check_chains, check_test_is_new, group_notes
from crdask.preprocessing import sensor
from crdask.preprocessing.scaling import SCALING_ROWS
from crdask.preprocessing.sensor import Setting, check_dimension
from crdask.splitting import splits
from crdask.splitting.resampling import default_resamples
from crdask.splitting.sample_index import ROLES
from crdask.splitting.splits import Split, SplitRecipe, draw_split
from crdask.store.records import digest, in_use
from crdask.store.run.plan import SCORED, Cell, Entry, Plan, SplitPlan, ViewPlan
from crdask.store.run.scores import block_rows
from crdask.store.run.store import RunStore
from crdask.views.registry import RAW, NamedView, auto_views


@dataclass
class Planner:
    """Builds the cells.

    candidates : the code behind their entries, by spelling.
    shapes : for each cell, the largest dictionary of each view.
    """

    resolved: Resolved
    intake: Intake
    store: RunStore
    candidates: dict[str, Candidate] = field(default_factory=dict)
    shapes: list[dict[str, Shape]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    objections: dict[str, str] = field(default_factory=dict)
    _first_splits: dict[SplitRecipe, Split] = field(default_factory=dict)

    @cached_property
    def views(self) -> dict[str, NamedView]:
        layout, census, sizes = self.intake.layout, self.intake.census, np.zeros(1, dtype=int)
        # The views of images, and of very many samples, depend on the size. A scene's splits
        # depend on the views, so its scattered pixels stand in for them.
        if layout.image_shape or not self.resolved.can_hold(layout, self.intake.class_sizes):
            firsts = (next(self.splits(each)) for each in self._recipes([None]))
            sizes = max((census.class_sizes(each.rows("train")) for each in firsts), key=np.sum)
        held = self.resolved.can_hold(layout, sizes)
        return {v.spelling: v for v in self.resolved.views_for(layout, int(sizes.sum()), held)}

    @property
    def reach(self) -> int:
        return max(each.view.reach for each in self.views.values())

    def plan(self) -> Plan:
        self._check_sources()
        check_chains(self.intake)
        self._note_views()
        recipes = self._recipes(self._gaps())
        cells = tuple(cell for recipe in recipes for cell in self._cells(recipe))
        for spelling, objection in self.objections.items():
            if spelling not in self.candidates:
                raise InputError(f"candidate {spelling}: {objection}")
            self.notes.append(f"{spelling} is left out of some settings: {objection}.")
        if not all(any(entry.blended for entry in cell.entries) for cell in cells):
            spelling, objection = next(iter(self.objections.items()))
            raise InputError(f"a setting is left with no candidate; for {spelling}, {objection}")
        self._note_moments(cells)
        return Plan(
            name=self.intake.name,
            cells=cells,
            job=self.resolved.job.in_words(),
            layout=self.intake.layout,
            notes=(*self.intake.description(), *dict.fromkeys(self.notes)),
        )

    def splits(self, recipe: SplitRecipe) -> Iterator[Split]:
        job, census = self.resolved.job, self.intake.census
        if recipe not in self._first_splits:
            self._first_splits[recipe] = draw_split(census, recipe, job.seed, 0)
        first, rounds = self._first_splits[recipe], job.resamples or 1
        yield first
        if job.resamples is None and job.order == "random" and not job.folds:
            rounds = default_resamples(census, first)
        for resample in range(1, rounds * (job.folds or 1)):
            yield draw_split(census, recipe, job.seed, resample)

    def demands(self, cells: Sequence[Cell]) -> Iterator[tuple[Cell, Demand]]:
        """What each view of each of the plan's cells asks of its training set."""
        for cell, shapes in zip(cells, self.shapes, strict=True):
            for view, own in cell.by_view().items():
                pool = tuple(self.candidates[cell.entries[place].spelling] for place in own)
                parts = self.views[view], cell.setting_of(view), shapes[view], pool
                yield cell, Demand(*parts, self.intake.layout)

    def _note_moments(self, cells: Sequence[Cell]) -> None:
        if any(demand.by_moments for _, demand in self.demands(cells)):
            self.notes.append("The training set is large, so its class moments stand in for it.")
        for split in (cell.split for cell in cells if cell.split.recipe.most):
            self.notes.append(
                f"The training set is too large to hold, so the default pool learns from "
                f"{split.counts['train'][0]:,} samples, drawn at random from each class. To learn "
                "from all of them, name linear candidates, as in --candidate ridge."
            )

    @property
    def _n_raw_features(self) -> int:
        return self.intake.identity.sources["train"].n_features

    def _check_sources(self) -> None:
        job, phi, has_test = self.resolved.job, self.resolved.phi, "test" in self.intake.parts
        if job.folds and has_test:
            raise InputError("--folds tests within the training file, but there is test data too")
        if job.measured and not has_test:
            raise InputError("--measured describes the --test file, and there is none")
        if phi is not None and phi.shape[1] != self._n_raw_features:
            raise InputError(
                f"--phi is {phi.shape[0]}x{phi.shape[1]} but the samples have "
                f"{self._n_raw_features} features; it needs one row for each measurement"
            )
        if job.measured and any(each.candidate.method.needs_full for each in self.resolved.named):
            raise InputError("residual=full needs whole test samples, and --measured has none")

    def _split_plan(self, recipe: SplitRecipe) -> tuple[SplitPlan, Split]:
        counts: dict[str, list[int]] = {role: [] for role in ROLES}
        holdouts = []
        for split in self.splits(recipe):
            check_test_is_new(self.intake, split)
            holdouts.append(len(split.holdouts()))
            for role in ROLES:
                counts[role].append(len(split.rows(role)))
        first = next(self.splits(recipe))
        scene = [self.intake.places["train"].key] if recipe.gap else []
        grouping = self.intake.grouping_key(recipe)
        key = digest([splits.REVISION, in_use(asdict(recipe)), *scene, *grouping])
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

    def _note_split(self, recipe: SplitRecipe, split: Split) -> None:
        self.notes.extend(group_notes(self.intake, recipe, split))
        if not len(split.rows("validation")):
            self.notes.append("No sample can be spared to validate, so blends weigh all alike.")

    def _note_views(self) -> None:
        if list(self.views) != [RAW.spelling]:
            self.notes.append(f"Views: {', '.join(self.views)}.")
        colour = (self.intake.layout.image_shape or ())[2:] == (3,)
        if colour and not any(each.view.name == "encoder" for each in self.views.values()):
            self.notes.append(
                "On photographs a pretrained encoder is often far better: add --view auto --view "
                "encoder, with the extra crdask[encoder]."
            )

    def _recipes(self, gaps: list[int | None]) -> Iterator[SplitRecipe]:
        job = self.resolved.job
        for gap in gaps:
            for size in dict.fromkeys(job.train_per_class or (None,)):
                sizes = size, job.validation_per_class, job.test_per_class
                recipe = SplitRecipe(*sizes, job.order, job.folds, job.limit_per_class, gap)
                yield self._thinned(recipe)

    def _thinned(self, recipe: SplitRecipe) -> SplitRecipe:
        """Return the recipe, with a limit if its training set is too large for the default pool."""
        layout = self.intake.layout
        if self.resolved.most_samples(layout, self.intake.class_sizes) is None:
            return recipe
        sizes = self.intake.census.class_sizes(next(self.splits(recipe)).rows("train"))
        return replace(recipe, most=self.resolved.most_samples(layout, sizes))

    def _gaps(self) -> list[int | None]:
        """For each holdout, the pixels between training and test regions, if they are apart.

        No two windows then share a pixel. The gap is at least that of the `auto` views, so that
        jobs with fewer views test on the same pixels, and their scores are reused.
        """
        asked, layout = self.resolved.job.holdout, self.intake.layout
        if asked and not self.intake.places:
            raise InputError("--holdout is for a scene, and the training data is not one")
        whole = list(self.intake.places) == list(self.intake.parts) == ["train"]
        if "blocks" in asked and not whole:
            raise InputError("--holdout blocks divides one scene, so it takes no test data")
        holdouts = list(asked) or (["pixels", "blocks"] if whole and self.reach else ["pixels"])
        gap = 2 * max(self.reach, *(each.view.reach for each in auto_views(layout)))
        return [gap if holdout == "blocks" else None for holdout in dict.fromkeys(holdouts)]

    def _cells(self, recipe: SplitRecipe) -> Iterator[Cell]:
        job, census = self.resolved.job, self.intake.census
        split, first = self._split_plan(recipe)
        self._note_split(recipe, first)
        train, refit = first.rows("train"), job.refit and not split.cross_fitted
        sizes = census.class_sizes(train)
        largest = sizes + census.class_sizes(first.rows("validation")) * refit
        some = self.intake.training_batch(train[evenly(len(train), SCALING_ROWS)])
        previews = {
            name: Preview.of(view, some, self.intake.layout, job)
            for name, view in self.views.items()
        }
        for sensing in self.resolved.settings(census.n_classes, self._n_raw_features):
            settings = {name: self._scaled(sensing, each) for name, each in previews.items()}
            setting = settings.get(RAW.spelling) or next(iter(settings.values()))
            phi = self.resolved.phi_name if setting.projection == "file" else None
            context = [self.store.identity.fingerprint, split.key, sensor.REVISION, phi]
            context.append(in_use(asdict(setting)))
            extras = in_use({"refit": refit, "measured": job.measured})
            self.shapes.append({})
            entries = [
                entry
                for name in self.views
                for entry in self._entries(previews[name], settings[name], sizes, largest)
            ]
            yield Cell(
                split=split,
                setting=setting,
                n_realizations=job.realizations if setting.random else 1,
                entries=tuple(entries),
                contexts={"validation": digest([*context, {}]), "test": digest([*context, extras])},
                phi=phi,
                refit=refit,
                measured=job.measured,
                views={
                    name: self._view_plan(previews[name], settings[name].scale)
                    for name in self.views
                    if name != RAW.spelling
                },
                places=self.intake.places,
                shares_fit=shares_fit(setting, max(split.counts["train"])),
            )

    def _scaled(self, sensing: Setting, preview: Preview) -> Setting:
        setting, reason = preview.scaled(sensing)
        if reason and preview.view is RAW:
            self.notes.append(f"Scale: {setting.scale}, since {reason}.")
        return setting

    def _view_plan(self, preview: Preview, scale: str) -> ViewPlan:
        view = preview.view.view
        cubes = self.intake.cubes if view.reach else {}
        scenes = [(cubes[role].key, self.intake.places[role].key) for role in cubes]
        key = digest([view.identity(), sensor.REVISION, self.intake.layout.image_shape, scenes])
        return ViewPlan(
            identity=view.identity(),
            key=key,
            scale=scale,
            n_features=preview.n_features,
            cubes=cubes,
        )

    def _entries(
        self, preview: Preview, setting: Setting, sizes: Ints, largest: Ints
    ) -> Iterator[Entry]:
        """`sizes` are the classes' in training, and `largest` those of the largest dictionary."""
        name, census = preview.view.spelling, self.intake.census
        check_dimension(setting, preview.n_features, int(sizes.sum()), census.n_classes)
        shape, most = (
            setting.shape(preview.n_features, n, census.counts["train"]) for n in (sizes, largest)
        )
        self.shapes[-1][name] = most
        for candidate, blended in self.resolved.pool(preview.view, shape, self.intake.layout):
            entry = Entry.of(candidate, name, blended)
            if objection := candidate.method.objection(most):
                self.objections.setdefault(entry.spelling, objection)
            else:
                self.candidates[entry.spelling] = candidate
                yield entry
