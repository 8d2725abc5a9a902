"""The steps of a comparison, and what it may conclude."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from crdask.config.options import CompareOptions
from crdask.errors import InputError
from crdask.files import Folder, open_folder
from crdask.outputs.csv_files import as_text, csv_bytes
from crdask.outputs.method_names import Pairs, check_names, names_of, standing_for
from crdask.pipeline.compare.ranking import ALPHA, Ranking, fewest_data_sets
from crdask.pipeline.compare.runs import ComparedRun, by_data_set, cautions, open_runs, scores_of
from crdask.store.manifest import OutputFile


@dataclass(frozen=True, eq=False)
class Comparison(Ranking):
    """What `crdask.compare` returns: `scores`, `ranks`, `pairs`, `friedman` and a `verdict`."""

    names: dict[str, str]
    data_sets: dict[str, list[ComparedRun]] = field(repr=False)
    warnings: list[str]
    folder: Folder

    @property
    def verdict(self) -> str:
        (n_data_sets, n_methods), fewest = self.scores.shape, fewest_data_sets(2)
        if n_data_sets < fewest:
            these = f", and these {n_methods} take {fewest_data_sets(n_methods)}" * (n_methods > 2)
            return (
                f"There are too few data sets to conclude anything: only {n_data_sets}, where two "
                f"methods take {fewest} to tell apart{these}. The ranks describe this data alone."
            )
        return " ".join([*self._friedman_in_words(), self._pairs_in_words()])

    def _friedman_in_words(self) -> Iterator[str]:
        if self.friedman:
            statistic, p_value = self.friedman
            claim = "The methods differ" if p_value < ALPHA else "The methods do not clearly differ"
            yield f"{claim} (Friedman's test, χ² = {statistic:.2f}, p = {p_value:.2g})."

    def _pairs_in_words(self) -> str:
        n_data_sets, n_methods = self.scores.shape
        if not self.enough:
            most = max(n for n in range(2, n_methods) if fewest_data_sets(n) <= n_data_sets)
            return (
                f"There are too few data sets to conclude anything about a pair: {n_methods} "
                f"methods take {fewest_data_sets(n_methods)}, and there are {n_data_sets}. That is "
                f"enough for {most} methods, named with --method before their results are seen."
            )
        best, differing = self.ranks["method"][0], self.pairs[self.pairs["significant"]]
        if differing.empty:
            return "No pair is told apart, which does not show that the methods are alike."
        others = [self.names[each] for each in differing.loc[differing["first"] == best, "second"]]
        tied = self.ranks["mean_rank"][0] == self.ranks["mean_rank"][1]
        return (
            f"{self.names[best]} ranks {'joint ' * int(tied)}best, and is told apart from "
            f"{', '.join(others) or 'no other method'}. Wilcoxon's test with Holm's correction "
            f"tells apart {len(differing)} of {len(self.pairs)} pairs, at the {ALPHA:.0%} level."
        )

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """As the CSV files hold them."""
        ranks = self.ranks.assign(name=[as_text(self.names[m]) for m in self.ranks["method"]])
        statistic, p_value = self.friedman or (None, None)
        n_data_sets, n_methods = self.scores.shape
        return {
            "ranks": ranks,
            "scores": self.scores.rename(index=as_text).rename_axis("data_set").reset_index(),
            "pairs": self.pairs,
            "friedman": pd.DataFrame(
                {"n_data_sets": [n_data_sets], "n_methods": n_methods}
                | {"statistic": statistic, "p_value": p_value, "enough_data_sets": self.enough}
            ),
        }


def compare_runs(
    locations: Iterable[str | os.PathLike[str]],
    job: CompareOptions,
    report: Callable[[Comparison], dict[str, bytes]],
) -> Comparison:
    """`report` makes the files other than CSV. None is written if a user's would be lost."""
    runs = open_runs(locations, job.setting)
    data_sets, by_run = by_data_set(runs), scores_of(runs, job.method, dict(job.name))
    check_names(job.name, [*by_run, *(method for each in runs for method in each.kinds)])
    shared = by_run.dropna(axis=1)
    if len(shared.columns) < 2:
        raise InputError(
            f"a comparison takes two methods, and the runs share only {shared.columns[0]}"
            + ("; give another --method" if job.method else "; sweep the same candidates in each")
        )
    means = {name: shared.loc[[e.run.path for e in own]].mean() for name, own in data_sets.items()}
    comparison = Comparison(
        pd.DataFrame(means).T.round(12),
        _names(runs, list(shared), job.name),
        data_sets,
        list(cautions(data_sets, by_run)),
        open_folder(job.out),
    )
    files = {f"{name}.csv": csv_bytes(table) for name, table in comparison.tables.items()}
    _write(comparison.folder, files | report(comparison), job.overwrite)
    return comparison


def _names(runs: Sequence[ComparedRun], methods: Sequence[str], given: Pairs) -> dict[str, str]:
    """The user's, or else those that the runs were given, or else the field's."""
    own = dict(pair for each in runs for pair in each.run.summary["reducing"].get("name", ()))
    own = {method: own[method] for method in methods if method in own}
    taken = [*own.values(), *dict(given).values()]
    kept = {method: text for method, text in own.items() if taken.count(text) == 1}
    # A tuned family is named after its members, such as KCRC if all of them have a kernel.
    members = [m for e in runs for m in e.kinds if any(standing_for(row, [m]) for row in methods)]
    names = names_of(dict.fromkeys([*methods, *members]), (kept | dict(given)).items())
    return {method: names[method] for method in methods}


def _write(folder: Folder, files: dict[str, bytes], overwrite: bool) -> None:
    folder.children()  # refuses a path that is a file
    outputs = [OutputFile(folder, name, overwrite) for name in files]
    for output in outputs:
        output.check()
    for output in outputs:
        output.write([files[output.name]])
