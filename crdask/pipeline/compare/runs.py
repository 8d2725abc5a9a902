"""From several runs to one test score for each method on each data set."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xxhash

from crdask.config.aliases import CHOSEN
from crdask.errors import InputError, unknown
from crdask.outputs.method_names import kinds_in, names_of, paper_rows, standing_for, tuned_families
from crdask.outputs.run_folder import Run, rows_of
from crdask.outputs.summary import Headline, SettingColumns
from crdask.outputs.wording import metric_in_words
from crdask.readers.options import ReadOptions
from crdask.splitting.sample_index import Role
from crdask.store.run.plan import CONDITIONS, matches
from crdask.store.run.store import InputRecord

TUNED_COLUMNS = ("projection", "dim", "scale")  # in which the settings of one condition differ


@dataclass(frozen=True, eq=False)
class ComparedRun:
    """A run in one of its conditions.

    Attributes
    ----------
    headline
        The summary's record of the model that was chosen in that condition.
    """

    run: Run
    headline: Headline

    @classmethod
    def open(cls, location: str | os.PathLike[str], wanted: dict[str, str]) -> "ComparedRun":
        """Return the run at `location`, in a condition that has the `wanted` values.

        Of several such conditions, it takes the one most like that of the run's chosen model.
        """
        run = Run.open(location)
        _load_verified_tables(run)
        chosen = run.summary["chosen"]
        headlines = run.summary.get("headlines")
        wanted = {key: value for key, value in wanted.items() if key in chosen["setting"]}
        matching = [
            headline for headline in headlines or [chosen] if matches(headline["setting"], wanted)
        ]
        if not matching:
            values = " and ".join(f"{key}={value}" for key, value in wanted.items())
            hint = "see its methods.csv" if headlines else "it is an older run; reduce it again"
            raise InputError(f"{run.path} has no chosen model with {values}; {hint}")
        chosen_values = _condition(chosen).items()
        nearest = max(matching, key=lambda other: len(_condition(other).items() & chosen_values))
        return cls(run, nearest)

    @property
    def metric(self) -> str:
        """The run's metric in words."""
        return metric_in_words(self.run.summary["metric"])

    @cached_property
    def _split_means(self) -> pd.DataFrame:
        """Each method's means over Φ, in each split and setting of the condition."""
        validation, _ = self.run.metric_columns
        results = rows_of(self.run.results, _condition(self.headline))
        by_split = results.groupby(["resample", *TUNED_COLUMNS, "method"], sort=False)
        means = by_split.agg(validation=(validation, "mean"), test=(self.run.term_column, "mean"))
        return means.round(12).reset_index()

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Whether each method of the condition is a candidate, a combiner or a baseline."""
        return kinds_in(rows_of(self.run.methods, _condition(self.headline)))

    def score(self, method: str) -> float:
        """Return the mean test score of `method`, or NaN if the run lacks it.

        Each split takes the setting that validates best in that split alone, because one split's
        validation samples are another's test samples.
        """
        if method == CHOSEN:
            return float(self.headline["test"])
        rows = []
        for _, table in self._split_means.groupby(list(TUNED_COLUMNS), sort=False):
            spelling = standing_for(method, dict.fromkeys(table["method"]))
            rows.append(table[table["method"] == spelling])
        best_first = pd.concat(rows).sort_values("validation", ascending=False, kind="stable")
        return float(best_first.drop_duplicates("resample")["test"].mean())

    @cached_property
    def _sources(self) -> dict[Role, InputRecord]:
        """The store's record of each input file."""
        try:
            return self.run.store.identity.sources
        except InputError as error:
            raise InputError(
                f"{self.run.path} cannot be compared without the run's stored samples, which show "
                f"what data it is of: {error}"
            ) from None

    def shares_data(self, other: "ComparedRun") -> bool:
        """Return whether this run and `other` share samples, or read one file in two ways."""
        samples = {source.samples for source in self._sources.values()}
        if any(source.samples in samples for source in other._sources.values()):
            return True
        job, other_job = self.run.summary["job"], other.run.summary["job"]
        return (
            job.get("train") == other_job.get("train")
            and self._sources["train"].labels == other._sources["train"].labels
            and any(job.get(key) != other_job.get(key) for key in ReadOptions.model_fields)
        )


def _load_verified_tables(run: Run) -> None:
    """Read the tables that a comparison uses, and refuse any that the reducer did not write."""
    for name in ("results.csv", "methods.csv"):
        run.written[name] = run.folder.get(name) or b""
        if xxhash.xxh3_64_hexdigest(run.written[name]) != run.summary["files"].get(name):
            raise InputError(
                f"{run.folder / name} is changed or missing; reduce the run again, with --overwrite"
            )


def _condition(headline: Headline) -> SettingColumns:
    return {key: value for key, value in headline["setting"].items() if key in CONDITIONS}


def open_runs(
    locations: Iterable[str | os.PathLike[str]], settings: Sequence[str]
) -> list[ComparedRun]:
    """Return the runs at `locations`, each once, in the condition that `settings` name.

    `settings` are KEY=VALUE texts, as `--setting` gives them.
    """
    wanted = {}
    for setting in settings:
        key, _, value = (part.strip() for part in setting.partition("="))
        if key not in CONDITIONS:
            raise InputError(f"--setting: {unknown('condition', key, CONDITIONS)}")
        wanted[key] = value
    runs = [ComparedRun.open(location, wanted) for location in locations]
    if not runs:
        raise InputError("there are no runs to compare")
    return list({compared.run.path: compared for compared in runs}.values())


def group_by_data_set(runs: Sequence[ComparedRun]) -> dict[str, list[ComparedRun]]:
    """Return `runs` in groups that share their data, by the name of each data set.

    Where different data sets have one name, each goes by its first run's folder.
    """
    groups: list[list[ComparedRun]] = []
    for run in runs:
        linked = [group for group in groups if any(map(run.shares_data, group))]
        merged = [member for group in linked for member in group]
        groups = [group for group in groups if group not in linked]
        groups.append([*merged, run])
    groups.sort(key=lambda group: runs.index(group[0]))
    names = _distinct_names([group[0].run for group in groups])
    return dict(zip(names, groups, strict=True))


def _distinct_names(runs: list[Run]) -> list[str]:
    """Return for each run its data's name, its folder's or its path: the first that is unique."""
    options = [[run.summary["name"], run.folder.name, run.path] for run in runs]
    n_uses = Counter(name for names in options for name in set(names))
    distinct = []
    for names in options:
        unique = [name for name in names if n_uses[name] == 1]
        distinct.append(unique[0] if unique else names[-1])
    return distinct


def methods_of(runs: Sequence[ComparedRun]) -> list[str]:
    """Return the spellings of all that can be ranked in any of `runs`."""
    methods = [method for run in runs for method in run.kinds]
    return list(dict.fromkeys([*methods, *tuned_families(methods), CHOSEN]))


def scores_by_run(
    runs: Sequence[ComparedRun], requested: Sequence[str], renamed: Iterable[str]
) -> pd.DataFrame:
    """Return a table of test scores, with NaN where a run lacks a method.

    Parameters
    ----------
    runs
        The table's rows, which are indexed by their paths.
    requested
        The table's columns. If there are none, it has the methods of a paper's tables.
    renamed
        The methods that `--name` names, which a paper's tables include.

    Raises
    ------
    InputError
        If any run lacks a requested method.
    """
    kinds = {method: kind for run in runs for method, kind in run.kinds.items()}
    options = [
        *(compared.run.summary["reducing"] for compared in runs),
        {"combiner": (), "name": [(method, method) for method in renamed]},
    ]
    default_methods = [*paper_rows(kinds, options), CHOSEN]
    methods = list(dict.fromkeys(requested or default_methods))
    scores = [[run.score(method) for method in methods] for run in runs]
    table = pd.DataFrame(scores, [compared.run.path for compared in runs], methods)
    for method in requested:
        if table[method].isna().any():
            absence = _absence_in_words(table[method], method)
            raise InputError(
                f"--method: {absence}. Leave out that method, or the runs that lack it"
            )
    return table


def _absence_in_words(scores: pd.Series, name: str) -> str:
    """Return a clause that names the runs in which the method with this `name` has no score."""
    first, *others = scores.index[np.isnan(scores)]
    clause = f"{name} is not in {first}"
    return f"{clause} and {len(others)} more" if others else clause


def comparison_warnings(
    data_sets: dict[str, list[ComparedRun]], scores: pd.DataFrame
) -> Iterator[str]:
    """Yield sentences on the runs of `data_sets` that are averaged or unfinished.

    A last one names the methods that are left out, because some run has no value in `scores`.
    """
    for name, group in data_sets.items():
        runs = [compared.run for compared in group]
        if len(runs) > 1:
            yield (
                f"{', '.join(run.path for run in runs)} are of the same data, and so are not "
                f"independent: they are averaged, and count as one data set, {name}."
            )
        for run in runs:
            if not run.summary["complete"]:
                yield f"{run.path} is unfinished, so only its finished results are used."
    names = names_of(scores.columns)
    absences = [
        _absence_in_words(scores[method], name)
        for method, name in names.items()
        if scores[method].isna().any()
    ]
    if absences:
        yield f"Only the methods that every run has are ranked: {'; '.join(absences)}."
