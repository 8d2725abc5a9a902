"""From a job and its data to a plan, refusing whatever cannot work before anything is written."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

import numpy as np

from crdask.arrays import Ints, evenly_spaced
from crdask.errors import InputError
from crdask.methods.base import Shape
from crdask.methods.registry import Candidate
from crdask.model.fitting import shares_fit
from crdask.model.training_mode import FitRequirements
from crdask.pipeline.resolved import Preview, Resolved
from crdask.pipeline.sweep.ingest import IngestedData
from crdask.pipeline.sweep.leaks import check_chains, check_test_is_new, group_notes
from crdask.preprocessing import sensor
from crdask.preprocessing.scaling import SCALING_ROWS
from crdask.preprocessing.sensor import Setting, check_dimension
from crdask.splitting import splits
from crdask.splitting.resampling import default_resamples
from crdask.splitting.sample_index import ROLES
from crdask.splitting.splits import Split, SplitRecipe, draw_split
from crdask.store.records import digest, in_use
from crdask.store.run.plan import SCORED, Plan, PlannedCandidate, SettingPlan, SplitPlan, ViewPlan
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
    ingested: IngestedData
    store: RunStore
    candidates: dict[str, Candidate] = field(default_factory=dict)
    shapes: list[dict[str, Shape]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unsupported_reasons: dict[str, str] = field(default_factory=dict)
    _first_splits: dict[SplitRecipe, Split] = field(default_factory=dict)

    @cached_property
    def views(self) -> dict[str, NamedView]:
        schema, sample_index, sizes = (
            self.ingested.schema,
            self.ingested.sample_index,
            np.zeros(1, dtype=int),
        )
        # The views of images, and of very many samples, depend on the size. A scene's splits
        # depend on the views, so its scattered pixels stand in for them.
        if schema.image_shape or not self.resolved.can_hold(schema, self.ingested.class_sizes):
            firsts = (next(self.splits(each)) for each in self._recipes([None]))
            sizes = max(
                (sample_index.class_sizes(each.rows("train")) for each in firsts), key=np.sum
            )
        held = self.resolved.can_hold(schema, sizes)
        return {v.spelling: v for v in self.resolved.views_for(schema, int(sizes.sum()), held)}

    @property
    def radius(self) -> int:
        return max(each.view.radius for each in self.views.values())

    def plan(self) -> Plan:
        self._check_sources()
        check_chains(self.ingested)
        self._note_views()
        recipes = self._recipes(self._gaps())
        setting_plans = tuple(
            setting_plan for recipe in recipes for setting_plan in self._cells(recipe)
        )
        for spelling, unsupported_reason in self.unsupported_reasons.items():
            if spelling not in self.candidates:
                raise InputError(f"candidate {spelling}: {unsupported_reason}")
            self.notes.append(f"{spelling} is left out of some settings: {unsupported_reason}.")
        if not all(
            any(entry.blended for entry in setting_plan.candidates)
            for setting_plan in setting_plans
        ):
            spelling, unsupported_reason = next(iter(self.unsupported_reasons.items()))
            raise InputError(
                f"a setting is left with no candidate; for {spelling}, {unsupported_reason}"
            )
        self._note_moments(setting_plans)
        return Plan(
            name=self.ingested.name,
            setting_plans=setting_plans,
            job=self.resolved.job.in_words(),
            sample_schema=self.ingested.schema,
            notes=(*self.ingested.description(), *dict.fromkeys(self.notes)),
        )

    def splits(self, recipe: SplitRecipe) -> Iterator[Split]:
        job, sample_index = self.resolved.job, self.ingested.sample_index
        if recipe not in self._first_splits:
            self._first_splits[recipe] = draw_split(sample_index, recipe, job.seed, 0)
        first, rounds = self._first_splits[recipe], job.resamples or 1
        yield first
        if job.resamples is None and job.order == "random" and not job.folds:
            rounds = default_resamples(sample_index, first)
        for resample in range(1, rounds * (job.folds or 1)):
            yield draw_split(sample_index, recipe, job.seed, resample)

    def demands(
        self, setting_plans: Sequence[SettingPlan]
    ) -> Iterator[tuple[SettingPlan, FitRequirements]]:
        """What each view of each of the plan's cells asks of its training set."""
        for setting_plan, shapes in zip(setting_plans, self.shapes, strict=True):
            for view, own in setting_plan.by_view().items():
                pool = tuple(
                    self.candidates[setting_plan.candidates[place].spelling] for place in own
                )
                parts = self.views[view], setting_plan.setting_of(view), shapes[view], pool
                yield setting_plan, FitRequirements(*parts, self.ingested.schema)

    def _note_moments(self, setting_plans: Sequence[SettingPlan]) -> None:
        if any(demand.by_moments for _, demand in self.demands(setting_plans)):
            self.notes.append("The training set is large, so its class moments stand in for it.")
        for split in (
            setting_plan.split for setting_plan in setting_plans if setting_plan.split.recipe.most
        ):
            self.notes.append(
                f"The training set is too large to hold, so the default pool learns from "
                f"{split.counts['train'][0]:,} samples, drawn at random from each class. To learn "
                "from all of them, name linear candidates, as in --candidate ridge."
            )

    @property
    def _n_raw_features(self) -> int:
        return self.ingested.identity.sources["train"].n_features

    def _check_sources(self) -> None:
        job, phi, has_test = self.resolved.job, self.resolved.phi, "test" in self.ingested.parts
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
            check_test_is_new(self.ingested, split)
            holdouts.append(len(split.holdouts()))
            for role in ROLES:
                counts[role].append(len(split.rows(role)))
        first = next(self.splits(recipe))
        scene = [self.ingested.positions["train"].key] if recipe.gap else []
        grouping = self.ingested.grouping_key(recipe)
        key = digest([splits.REVISION, in_use(asdict(recipe)), *scene, *grouping])
        n_classes = self.ingested.sample_index.n_classes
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
        self.notes.extend(group_notes(self.ingested, recipe, split))
        if not len(split.rows("validation")):
            self.notes.append("No sample can be spared to validate, so blends weigh all alike.")

    def _note_views(self) -> None:
        if list(self.views) != [RAW.spelling]:
            self.notes.append(f"Views: {', '.join(self.views)}.")
        colour = (self.ingested.schema.image_shape or ())[2:] == (3,)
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
        schema = self.ingested.schema
        if self.resolved.most_samples(schema, self.ingested.class_sizes) is None:
            return recipe
        sizes = self.ingested.sample_index.class_sizes(next(self.splits(recipe)).rows("train"))
        return replace(recipe, most=self.resolved.most_samples(schema, sizes))

    def _gaps(self) -> list[int | None]:
        """For each holdout, the pixels between training and test regions, if they are apart.

        No two windows then share a pixel. The gap is at least that of the `auto` views, so that
        jobs with fewer views test on the same pixels, and their scores are reused.
        """
        asked, schema = self.resolved.job.holdout, self.ingested.schema
        if asked and not self.ingested.positions:
            raise InputError("--holdout is for a scene, and the training data is not one")
        whole = list(self.ingested.positions) == list(self.ingested.parts) == ["train"]
        if "blocks" in asked and not whole:
            raise InputError("--holdout blocks divides one scene, so it takes no test data")
        holdouts = list(asked) or (["pixels", "blocks"] if whole and self.radius else ["pixels"])
        gap = 2 * max(self.radius, *(each.view.radius for each in auto_views(schema)))
        return [gap if holdout == "blocks" else None for holdout in dict.fromkeys(holdouts)]

    def _cells(self, recipe: SplitRecipe) -> Iterator[SettingPlan]:
        job, sample_index = self.resolved.job, self.ingested.sample_index
        split, first = self._split_plan(recipe)
        self._note_split(recipe, first)
        train, refit = first.rows("train"), job.refit and not split.cross_fitted
        sizes = sample_index.class_sizes(train)
        largest = sizes + sample_index.class_sizes(first.rows("validation")) * refit
        some = self.ingested.training_batch(train[evenly_spaced(len(train), SCALING_ROWS)])
        previews = {
            name: Preview.of(view, some, self.ingested.schema, job)
            for name, view in self.views.items()
        }
        for sensing in self.resolved.settings(sample_index.n_classes, self._n_raw_features):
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
            yield SettingPlan(
                split=split,
                setting=setting,
                n_realizations=job.realizations if setting.random else 1,
                candidates=tuple(entries),
                contexts={"validation": digest([*context, {}]), "test": digest([*context, extras])},
                phi=phi,
                refit=refit,
                measured=job.measured,
                views={
                    name: self._view_plan(previews[name], settings[name].scale)
                    for name in self.views
                    if name != RAW.spelling
                },
                positions=self.ingested.positions,
                shares_fit=shares_fit(setting, max(split.counts["train"])),
            )

    def _scaled(self, sensing: Setting, preview: Preview) -> Setting:
        setting, reason = preview.scaled(sensing)
        if reason and preview.view is RAW:
            self.notes.append(f"Scale: {setting.scale}, since {reason}.")
        return setting

    def _view_plan(self, preview: Preview, scale: str) -> ViewPlan:
        view = preview.view.view
        cubes = self.ingested.cubes if view.radius else {}
        scenes = [(cubes[role].key, self.ingested.positions[role].key) for role in cubes]
        key = digest([view.identity(), sensor.REVISION, self.ingested.schema.image_shape, scenes])
        return ViewPlan(
            identity=view.identity(),
            key=key,
            scale=scale,
            n_features=preview.n_features,
            cubes=cubes,
        )

    def _entries(
        self, preview: Preview, setting: Setting, sizes: Ints, largest: Ints
    ) -> Iterator[PlannedCandidate]:
        """`sizes` are the classes' in training, and `largest` those of the largest dictionary."""
        name, sample_index = preview.view.spelling, self.ingested.sample_index
        check_dimension(setting, preview.n_features, int(sizes.sum()), sample_index.n_classes)
        shape, most = (
            setting.shape(preview.n_features, n, sample_index.counts["train"])
            for n in (sizes, largest)
        )
        self.shapes[-1][name] = most
        for candidate, blended in self.resolved.pool(preview.view, shape, self.ingested.schema):
            entry = PlannedCandidate.of(candidate, name, blended)
            if unsupported_reason := candidate.method.unsupported_reason(most):
                self.unsupported_reasons.setdefault(entry.spelling, unsupported_reason)
            else:
                self.candidates[entry.spelling] = candidate
                yield entry
