"""From several runs to one test figure for each method on each data set."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from crdask.errors import InputError, unknown
from crdask.outputs.method_names import CHOSEN, kinds_in, paper_rows, standing_for
from crdask.outputs.run_folder import Run, rows_of
from crdask.outputs.summary import Headline
from crdask.outputs.wording import metric_in_words
from crdask.readers.options import ReadOptions
from crdask.splitting.sample_index import Role
from crdask.store.run.plan import CONDITIONS, matches
from crdask.store.run.store import InputRecord

SETTING = ("projection", "dim", "scale")  # what may differ within a condition


@dataclass(frozen=True, eq=False)
class ComparedRun:
    """A run in one of its conditions, which is that of `headline`."""

    run: Run
    headline: Headline

    @classmethod
    def open(cls, location: str | os.PathLike[str], wanted: dict[str, str]) -> "ComparedRun":
        """In the `wanted` condition, and otherwise as near to the chosen one as may be."""
        run = Run.open(location)
        for name in ("results.csv", "methods.csv"):
            run.written[name] = run.folder.get(name) or b""
            if xxhash.xxh3_64_hexdigest(run.written[name]) != run.summary["files"].get(name):
                raise InputError(
                    f"{run.folder / name} is changed or missing; "
                    "reduce the run again, with --overwrite"
                )
        chosen, headlines = run.summary["chosen"], run.summary.get("headlines")
        wanted = {key: value for key, value in wanted.items() if key in chosen["setting"]}
        found = [each for each in headlines or [chosen] if matches(each["setting"], wanted)]
        if not found:
            asked = " and ".join(f"{key}={value}" for key, value in wanted.items())
            hint = "see its methods.csv" if headlines else "it is an older run; reduce it again"
            raise InputError(f"{run.path} has no chosen model with {asked}; {hint}")
        usual = _condition(chosen).items()
        return cls(run, max(found, key=lambda each: len(_condition(each).items() & usual)))

    @property
    def metric(self) -> str:
        return metric_in_words(self.run.summary["metric"])

    @cached_property
    def _draws(self) -> pd.DataFrame:
        """Each method's means over Φ, in each split and setting of the condition."""
        validation, test = self.run.metric_columns[0], self.run.term_column
        results = rows_of(self.run.results, _condition(self.headline))
        by_split = results.groupby(["resample", *SETTING, "method"], sort=False)
        means = by_split.agg(validation=(validation, "mean"), test=(test, "mean"))
        return means.round(12).reset_index()

    @cached_property
    def kinds(self) -> dict[str, str]:
        return kinds_in(rows_of(self.run.methods, _condition(self.headline)))

    def score(self, row: str) -> float:
        """A method's mean test figure; NaN if the run lacks the method.

        Each split takes the setting that validates best in that split alone, because one split's
        validation samples are another's test samples.
        """
        if row == CHOSEN:
            return float(self.headline["test"])
        draws = pd.concat(
            setting[setting["method"] == standing_for(row, dict.fromkeys(setting["method"]))]
            for _, setting in self._draws.groupby(list(SETTING), sort=False)
        )
        best_first = draws.sort_values("validation", ascending=False, kind="stable")
        return float(best_first.drop_duplicates("resample")["test"].mean())

    @cached_property
    def _sources(self) -> dict[Role, InputRecord]:
        try:
            return self.run.store.identity.sources
        except InputError as error:
            raise InputError(
                f"{self.run.path} needs its store, which tells what data it is of: {error}"
            ) from None

    def shares_data(self, other: "ComparedRun") -> bool:
        """Whether the two have samples in common, or read one file in two ways."""
        mine, theirs = self._sources, other._sources
        if {each.samples for each in mine.values()} & {each.samples for each in theirs.values()}:
            return True
        first, second = (each.run.summary["job"] for each in (self, other))
        return (
            first.get("train") == second.get("train")
            and mine["train"].labels == theirs["train"].labels
            and any(first.get(key) != second.get(key) for key in ReadOptions.model_fields)
        )


def _condition(headline: Headline) -> dict[str, Any]:
    return {key: value for key, value in headline["setting"].items() if key in CONDITIONS}


def open_runs(
    locations: Iterable[str | os.PathLike[str]], settings: Sequence[str]
) -> list[ComparedRun]:
    """`settings` are as `--setting` gives them. A run that is named twice counts once."""
    wanted = {key.strip(): value.strip() for key, _, value in (s.partition("=") for s in settings)}
    for key in wanted.keys() - set(CONDITIONS):
        raise InputError(f"--setting: {unknown('condition', key, CONDITIONS)}")
    runs = [ComparedRun.open(location, wanted) for location in locations]
    if not runs:
        raise InputError("there are no runs to compare")
    return list({each.run.path: each for each in runs}.values())


def by_data_set(runs: Sequence[ComparedRun]) -> dict[str, list[ComparedRun]]:
    """Under the data's name or, where unlike data share a name, the first run's folder."""
    groups: list[list[ComparedRun]] = []
    for run in runs:
        linked = [group for group in groups if any(map(run.shares_data, group))]
        merged = [*(each for group in linked for each in group), run]
        groups = [*(group for group in groups if group not in linked), merged]
    groups.sort(key=lambda group: runs.index(group[0]))
    firsts = [group[0].run for group in groups]
    choices = [[run.summary["name"], run.folder.name, run.path] for run in firsts]
    uses = Counter(name for names in choices for name in set(names))
    names = (next((name for name in each if uses[name] == 1), each[-1]) for each in choices)
    return dict(zip(names, groups, strict=True))


def scores_of(
    runs: Sequence[ComparedRun], asked: Sequence[str], named: Iterable[str]
) -> pd.DataFrame:
    """(run, method): those `asked` for, or else a paper's rows, with NaN where a run lacks one."""
    kinds = {method: kind for each in runs for method, kind in each.kinds.items()}
    options = [
        *(each.run.summary["reducing"] for each in runs),
        {"combiner": (), "name": dict.fromkeys(named)},
    ]
    usual = [*paper_rows(kinds, options), CHOSEN]
    methods = list(dict.fromkeys(asked or usual))
    scores = [[each.score(method) for method in methods] for each in runs]
    table = pd.DataFrame(scores, [each.run.path for each in runs], methods)
    for method in asked:
        if table[method].isna().all():
            raise InputError(
                f"--method: {unknown('method', method, dict.fromkeys([*usual, *kinds]))}"
            )
        if table[method].isna().any():
            raise InputError(f"--method: {_lacking(table[method])}; leave out one or the other")
    return table


def _lacking(scores: pd.Series) -> str:
    first, *others = scores.index[np.isnan(scores)]
    return f"{scores.name} is not in {first}{f' and {len(others)} more' * bool(others)}"


def cautions(data_sets: dict[str, list[ComparedRun]], scores: pd.DataFrame) -> Iterator[str]:
    """What was averaged, left out or unfinished."""
    for name, runs in data_sets.items():
        if len(runs) > 1:
            yield (
                f"{', '.join(each.run.path for each in runs)} are of the same data, and so are not "
                f"independent: they are averaged, and count as one data set, {name}."
            )
        for run in (each.run for each in runs if not each.run.summary["complete"]):
            yield f"{run.path} is unfinished; its finished realizations are used."
    if lacking := [_lacking(column) for _, column in scores.items() if column.isna().any()]:
        yield f"Only what every run has is ranked: {'; '.join(lacking)}."
