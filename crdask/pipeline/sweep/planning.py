"""From a job and its data to a plan, refusing whatever cannot work before anything is written."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

import numpy as np

from crdask.arrays import Ints, evenly_spaced
from crdask.config.options import Job
from crdask.data.kinds import kind_of
from crdask.errors import InputError
from crdask.methods.base import Shape
from crdask.methods.registry import Candidate
from crdask.model.fitting import shares_fit
from crdask.model.spec import ModelSpec
from crdask.model.training_mode import FitRequirements, can_hold
from crdask.model.view_preview import ViewPreview
from crdask.pipeline.sweep.ingest import IngestedData
from crdask.pipeline.sweep.leaks import check_chains, check_test_is_new, group_notes
from crdask.preprocessing import sensor
from crdask.preprocessing.scaling import SCALING_ROWS
from crdask.preprocessing.setting import Setting, check_dimension
from crdask.splitting import splits
from crdask.splitting.recipe import SplitRecipe
from crdask.splitting.resampling import default_resamples
from crdask.splitting.sample_index import ROLES
from crdask.splitting.splits import Split, draw_split
from crdask.store.records import digest, in_use
from crdask.store.run.plan import SCORED, Plan, PlannedCandidate, SettingPlan, SplitPlan, ViewPlan
from crdask.store.run.scores import block_rows
from crdask.store.run.store import RunStore
from crdask.store.stored_spec import StoredSpec
from crdask.views.registry import RAW, NamedView, auto_views


@dataclass
class Planner:
    """Makes a sweep's plan, and keeps what the plan cannot store.

    Attributes
    ----------
    job, spec
        The sweep's options, and the model that they ask for.
    ingested, store
        The data, and the store, which need not exist yet.
    candidates
        The planned candidates as objects that can be fitted, by spelling.
    shapes
        For each planned setting, the shape of each view's largest dictionary.
    notes
        What the user is to be told.
    unsupported_reasons
        By spelling, why a candidate was left out of some setting.
    """

    job: Job
    spec: ModelSpec
    ingested: IngestedData
    store: RunStore
    candidates: dict[str, Candidate] = field(default_factory=dict)
    shapes: list[dict[str, Shape]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unsupported_reasons: dict[str, str] = field(default_factory=dict)
    _first_splits: dict[SplitRecipe, Split] = field(default_factory=dict)

    @cached_property
    def views(self) -> dict[str, NamedView]:
        """The sweep's views by spelling, which suit its largest training set."""
        schema, file_sizes = self.ingested.schema, self.ingested.class_sizes
        kind = kind_of(schema)
        class_sizes = np.zeros(1, dtype=int)
        depends_on_size = kind.default_views(0) != kind.default_views(int(file_sizes.sum()))
        if depends_on_size or not can_hold(schema, file_sizes):
            # A scene's splits depend on the views, so its scattered pixels stand in for them.
            class_sizes = max(map(self._training_sizes, self._recipes([None])), key=np.sum)
        views = self.spec.views_for(schema, int(class_sizes.sum()), can_hold(schema, class_sizes))
        return {view.spelling: view for view in views}

    @property
    def radius(self) -> int:
        """How many pixels around a pixel of a scene the widest view looks."""
        return max(view.view.radius for view in self.views.values())

    def plan(self) -> Plan:
        """Check the job against its data, and return the plan."""
        self._check_sources()
        check_chains(self.ingested)
        self._note_views()
        setting_plans: list[SettingPlan] = []
        for recipe in self._recipes(self._gaps()):
            setting_plans += self._setting_plans(recipe)
        self._check_candidates(setting_plans)
        plan = Plan(
            name=self.ingested.name,
            setting_plans=tuple(setting_plans),
            job=self.job.in_words(),
            spec=StoredSpec.of(self.spec),
            sample_schema=self.ingested.schema,
        )
        self._note_large_training(plan)
        notes = (*self.ingested.description(), *dict.fromkeys(self.notes))
        return plan.model_copy(update={"notes": notes})

    def splits(self, recipe: SplitRecipe) -> Iterator[Split]:
        """Yield every draw of a `recipe` that the job asks for."""
        job, sample_index = self.job, self.ingested.sample_index
        if recipe not in self._first_splits:
            self._first_splits[recipe] = draw_split(sample_index, recipe, job.seed, 0)
        first = self._first_splits[recipe]
        yield first
        n_rounds = job.resamples or 1
        if job.resamples is None and job.order == "random" and not job.folds:
            n_rounds = default_resamples(sample_index, first)
        for resample in range(1, n_rounds * (job.folds or 1)):
            yield draw_split(sample_index, recipe, job.seed, resample)

    def requirements(self, plan: Plan) -> Iterator[tuple[SettingPlan, FitRequirements]]:
        """Yield each setting of the `plan` once for each view, with what the view needs."""
        schema = self.ingested.schema
        for setting_plan, shapes in zip(plan.setting_plans, self.shapes, strict=True):
            for spelling, columns in setting_plan.by_view().items():
                planned = [setting_plan.candidates[column] for column in columns]
                candidates = [self.candidates[each.spelling] for each in planned]
                view, setting = self.views[spelling], setting_plan.setting_of(spelling)
                yield (
                    setting_plan,
                    FitRequirements(view, setting, shapes[spelling], candidates, schema),
                )

    @property
    def _n_raw_features(self) -> int:
        return self.ingested.identity.sources["train"].n_features

    def _check_sources(self) -> None:
        job, phi = self.job, self.spec.phi
        has_test_file = "test" in self.ingested.parts
        if job.folds and has_test_file:
            raise InputError(
                "--folds tests within the training file, but there is test data too. Leave out "
                "--folds to use the test data, or give only training data"
            )
        if job.measured and not has_test_file:
            raise InputError(
                "--measured describes the --test file, and there is none. Give the measurements "
                "with --test, or leave out --measured"
            )
        if phi is not None and phi.shape[1] != self._n_raw_features:
            raise InputError(
                f"--phi is {phi.shape[0]}x{phi.shape[1]} but the samples have "
                f"{self._n_raw_features} features. It needs one row for each measurement, and one "
                "column for each feature"
            )
        if any(job.occlude) and not kind_of(self.ingested.schema).can_be_occluded:
            raise InputError(
                "--occlude covers a part of an image, and these samples are not images; if their "
                "rows are, give --image-shape HxW, and otherwise use --corrupt"
            )
        if job.measured and any(each.candidate.method.needs_full for each in self.spec.candidates):
            raise InputError(
                "residual=full needs whole test samples, but with --measured there are only "
                "their measurements. Leave out residual=full"
            )

    def _check_candidates(self, setting_plans: list[SettingPlan]) -> None:
        """Refuse a candidate that suits no setting, and a setting that no candidate suits."""
        for spelling, reason in self.unsupported_reasons.items():
            if spelling not in self.candidates:
                raise InputError(f"candidate {spelling}: {reason}")
            self.notes.append(f"{spelling} is left out of some settings: {reason}.")
        for setting_plan in setting_plans:
            if not any(candidate.blended for candidate in setting_plan.candidates):
                spelling, reason = next(iter(self.unsupported_reasons.items()))
                raise InputError(
                    f"a setting is left with no candidate: for {spelling}, {reason}. Add a "
                    "--candidate that suits every setting"
                )

    def _note_views(self) -> None:
        if list(self.views) != [RAW.spelling]:
            self.notes.append(
                f"Views (ways to turn a sample into features): {', '.join(self.views)}."
            )
        view_names = [view.view.name for view in self.views.values()]
        if advice := kind_of(self.ingested.schema).advice(view_names):
            self.notes.append(advice)

    def _note_large_training(self, plan: Plan) -> None:
        if any(requirements.by_moments for _, requirements in self.requirements(plan)):
            self.notes.append(
                "The training set is large, so the methods learn from each class's means and "
                "covariances, without holding the samples in memory."
            )
        for setting_plan in plan.setting_plans:
            if setting_plan.split.recipe.most:
                self.notes.append(
                    f"The training set is too large for memory, so the default methods learn from "
                    f"{setting_plan.split.counts['train'][0]:,} samples, drawn at random from each "
                    "class. To learn from all of them, name linear candidates, as in --candidate "
                    "ridge."
                )

    def _gaps(self) -> list[int | None]:
        """Return, for each holdout, the gap in pixels between training and test regions, or None.

        No two windows then share a pixel. The gap is at least that of the `auto` views, so that
        jobs with fewer views test on the same pixels, and their scores are reused.
        """
        holdouts, ingested = list(self.job.holdout), self.ingested
        if holdouts and not ingested.positions:
            raise InputError(
                "--holdout is for a scene, and the training data is not one. Leave out --holdout"
            )
        is_one_scene = list(ingested.positions) == list(ingested.parts) == ["train"]
        if "blocks" in holdouts and not is_one_scene:
            raise InputError(
                "--holdout blocks divides one scene, so it takes no test data or validation "
                "data. Leave out that data, or --holdout blocks"
            )
        if not holdouts:
            holdouts = ["pixels", "blocks"] if is_one_scene and self.radius else ["pixels"]
        gap = 2 * max(self.radius, *(view.view.radius for view in auto_views(ingested.schema)))
        return [gap if holdout == "blocks" else None for holdout in dict.fromkeys(holdouts)]

    def _recipes(self, gaps: list[int | None]) -> Iterator[SplitRecipe]:
        job = self.job
        for gap in gaps:
            for size in dict.fromkeys(job.train_per_class or (None,)):
                sizes = size, job.validation_per_class, job.test_per_class
                recipe = SplitRecipe(*sizes, job.order, job.folds, job.limit_per_class, gap)
                yield self._thinned(recipe)

    def _thinned(self, recipe: SplitRecipe) -> SplitRecipe:
        """Return the recipe, with a limit if its training set is too large for the default pool."""
        schema = self.ingested.schema
        if self.spec.most_samples(schema, self.ingested.class_sizes) is None:
            return recipe
        return replace(recipe, most=self.spec.most_samples(schema, self._training_sizes(recipe)))

    def _training_sizes(self, recipe: SplitRecipe) -> Ints:
        """Return each class's number of training samples in the recipe's first split."""
        return self.ingested.sample_index.class_sizes(next(self.splits(recipe)).rows("train"))

    def _split_plan(self, recipe: SplitRecipe) -> SplitPlan:
        counts: dict[str, list[int]] = {role: [] for role in ROLES}
        n_folds = []
        for split in self.splits(recipe):
            check_test_is_new(self.ingested, split)
            n_folds.append(len(split.holdouts()))
            for role in ROLES:
                counts[role].append(len(split.rows(role)))

        scene_key = [self.ingested.positions["train"].key] if recipe.gap else []
        grouping_key = self.ingested.grouping_key(recipe)
        key = digest([splits.REVISION, in_use(asdict(recipe)), *scene_key, *grouping_key])
        n_classes = self.ingested.sample_index.n_classes
        block_sizes = {role: block_rows(counts[role][0], n_classes) for role in SCORED}
        stored = self.store.read(f"splits/{key}") or {}
        return SplitPlan(
            key=key,
            recipe=recipe,
            counts={role: tuple(by_split) for role, by_split in counts.items()},
            holdouts=tuple(n_folds),
            block_rows=stored.get("block_rows", block_sizes),
            cross_fitted=next(self.splits(recipe)).cross_fitted,
        )

    def _setting_plans(self, recipe: SplitRecipe) -> Iterator[SettingPlan]:
        """Yield the plan of each of the spec's settings on one recipe's splits."""
        job, ingested, sample_index = self.job, self.ingested, self.ingested.sample_index
        split_plan, first = self._split_plan(recipe), next(self.splits(recipe))
        self.notes.extend(group_notes(ingested, recipe, first))
        if not len(first.rows("validation")):
            self.notes.append(
                "There are too few samples to hold any out for validation, so a blend gives every "
                "method the same weight."
            )

        refit = job.refit and not split_plan.cross_fitted
        training_rows = first.rows("train")
        class_sizes = largest_sizes = sample_index.class_sizes(training_rows)
        if refit:
            largest_sizes = class_sizes + sample_index.class_sizes(first.rows("validation"))
        some = ingested.take_training(
            training_rows[evenly_spaced(len(training_rows), SCALING_ROWS)]
        )
        previews = {
            name: ViewPreview.of(view, some, self.spec) for name, view in self.views.items()
        }

        for unscaled in self.spec.settings_for(sample_index.n_classes, self._n_raw_features):
            by_view = {name: self._scaled(unscaled, preview) for name, preview in previews.items()}
            setting = by_view.get(RAW.spelling) or next(iter(by_view.values()))
            self.shapes.append({})
            candidates: list[PlannedCandidate] = []
            for name, preview in previews.items():
                candidates += self._candidates(preview, by_view[name], class_sizes, largest_sizes)

            phi = self.spec.phi_name if setting.projection == "file" else None
            fingerprint = self.store.identity.fingerprint
            context = [fingerprint, split_plan.key, sensor.REVISION, phi, in_use(asdict(setting))]
            test_only = in_use({"refit": refit, "measured": job.measured})
            yield SettingPlan(
                split=split_plan,
                setting=setting,
                n_realizations=job.realizations if setting.random else 1,
                candidates=tuple(candidates),
                contexts={
                    "validation": digest([*context, {}]),
                    "test": digest([*context, test_only]),
                },
                phi=phi,
                refit=refit,
                measured=job.measured,
                views={
                    name: self._view_plan(preview, by_view[name].scale)
                    for name, preview in previews.items()
                    if name != RAW.spelling
                },
                positions=ingested.positions,
                shares_fit=shares_fit(setting, max(split_plan.counts["train"])),
                is_default_pool=self.spec.pool == "default",
                has_copies=self.spec.has_copies(
                    ingested.schema, setting, list(self.views.values())
                ),
                shows_damage=bool(job.occlude or job.corrupt),
            )

    def _scaled(self, unscaled: Setting, preview: ViewPreview) -> Setting:
        setting, reason = preview.scaled(unscaled)
        if reason and preview.view is RAW:
            self.notes.append(f"Scaling: --scale {setting.scale} was chosen, since {reason}.")
        return setting

    def _view_plan(self, preview: ViewPreview, scale: str) -> ViewPlan:
        view, ingested = preview.view.view, self.ingested
        cubes = ingested.cubes if view.radius else {}
        scene_keys = [(cubes[role].key, ingested.positions[role].key) for role in cubes]
        geometry = kind_of(ingested.schema).geometry
        return ViewPlan(
            identity=view.identity(),
            key=digest([view.identity(), sensor.REVISION, geometry, scene_keys]),
            scale=scale,
            n_features=preview.n_features,
            cubes=cubes,
        )

    def _candidates(
        self, preview: ViewPreview, setting: Setting, class_sizes: Ints, largest_sizes: Ints
    ) -> Iterator[PlannedCandidate]:
        """Yield one view's candidates, for classes that --refit may grow to `largest_sizes`."""
        view, sample_index = preview.view, self.ingested.sample_index
        check_dimension(setting, preview.n_features, int(class_sizes.sum()), sample_index.n_classes)
        n_in_file = sample_index.counts["train"]
        shape = setting.shape(preview.n_features, class_sizes, n_in_file)
        largest_shape = setting.shape(preview.n_features, largest_sizes, n_in_file)
        self.shapes[-1][view.spelling] = largest_shape
        for named in self.spec.candidates_for(view, shape, self.ingested.schema):
            planned = PlannedCandidate.of(named.candidate, view.spelling, named.blended)
            if reason := named.candidate.method.unsupported_reason(largest_shape):
                self.unsupported_reasons.setdefault(planned.spelling, reason)
            else:
                self.candidates[planned.spelling] = named.candidate
                yield planned
