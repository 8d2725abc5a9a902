"""The steps of `crdask compare`, and what its result may conclude."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from crdask.combine.uncertainty import ALPHA
from crdask.config.options import CompareOptions
from crdask.errors import InputError
from crdask.files import Folder, open_folder
from crdask.outputs.csv_files import as_text, csv_bytes
from crdask.outputs.method_names import Pairs, checked_names, method_named, names_of, standing_for
from crdask.outputs.summary import given_names
from crdask.pipeline.compare.ranking import Ranking, fewest_data_sets
from crdask.pipeline.compare.runs import (
    ComparedRun,
    comparison_warnings,
    group_by_data_set,
    methods_of,
    open_runs,
    scores_by_run,
)
from crdask.store.manifest import OutputFile


@dataclass(frozen=True, eq=False)
class Comparison(Ranking):
    """What `crdask.compare` returns: `scores`, `ranks`, `pairs`, `friedman` and a `verdict`.

    Attributes
    ----------
    names
        Each method's name in tables and figures, by spelling.
    data_sets
        The runs of each data set, by the name of its row in `scores`.
    warnings
        Sentences on what was averaged, left out or unfinished.
    folder
        Where the files were written.
    """

    names: dict[str, str]
    data_sets: dict[str, list[ComparedRun]] = field(repr=False)
    warnings: list[str]
    folder: Folder

    @property
    def verdict(self) -> str:
        """What the tests allow one to conclude, in a few sentences."""
        if len(self.scores) < fewest_data_sets(2):
            return self._too_few_in_words()
        if self.friedman is None:
            return self._pairs_in_words()
        statistic, p_value = self.friedman
        claim = "The methods differ" if p_value < ALPHA else "The methods do not clearly differ"
        return (
            f"{claim} (Friedman's test, χ² = {statistic:.2f}, p = {p_value:.2g}). "
            f"{self._pairs_in_words()}"
        )

    def _too_few_in_words(self) -> str:
        n_data_sets, n_methods = self.scores.shape
        needed = f"Telling two methods apart takes {fewest_data_sets(2)} data sets"
        if n_methods > 2:
            needed += f", and these {n_methods} methods take {fewest_data_sets(n_methods)}"
        return (
            f"There are too few data sets to conclude anything: only {n_data_sets}. "
            f"{needed}. The ranks describe this data alone."
        )

    def _pairs_in_words(self) -> str:
        n_data_sets, n_methods = self.scores.shape
        if not self.has_enough_data_sets:
            n_testable = max(n for n in range(2, n_methods) if fewest_data_sets(n) <= n_data_sets)
            return (
                f"There are too few data sets to conclude anything about a pair: {n_methods} "
                f"methods take {fewest_data_sets(n_methods)} data sets, and there are "
                f"{n_data_sets}. That is enough for {n_testable} methods, if you name them with "
                "--method before you see their results."
            )
        differing = self.pairs[self.pairs["significant"]]
        if differing.empty:
            return "No two methods clearly differ, though that does not show that they are alike."
        best = self.ranks["method"][0]
        beaten = differing.loc[differing["first"] == best, "second"]
        beaten_names = ", ".join(self.names[method] for method in beaten) or "no other method"
        tied = self.ranks["mean_rank"][0] == self.ranks["mean_rank"][1]
        return (
            f"{self.names[best]} ranks {'joint best' if tied else 'best'}, and is clearly better "
            f"than {beaten_names}. In all, {len(differing)} of {len(self.pairs)} pairs clearly "
            f"differ (Wilcoxon's test with Holm's correction, at the {ALPHA:.0%} level)."
        )

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables as the CSV files hold them, by the stems of those files."""
        names = [as_text(self.names[method]) for method in self.ranks["method"]]
        statistic, p_value = self.friedman or (None, None)
        n_data_sets, n_methods = self.scores.shape
        friedman = {
            "n_data_sets": n_data_sets,
            "n_methods": n_methods,
            "statistic": statistic,
            "p_value": p_value,
            "enough_data_sets": self.has_enough_data_sets,
        }
        return {
            "ranks": self.ranks.assign(name=names),
            "scores": self.scores.rename(index=as_text).rename_axis("data_set").reset_index(),
            "pairs": self.pairs,
            "friedman": pd.DataFrame([friedman]),
        }


def compare_runs(
    locations: Iterable[str | os.PathLike[str]],
    job: CompareOptions,
    report: Callable[[Comparison], dict[str, bytes]],
) -> Comparison:
    """Rank the methods that several runs share, write the files, and return the comparison.

    Parameters
    ----------
    locations
        The runs' folders.
    job
        Which methods to rank, in which condition, and where to write.
    report
        Makes the files other than CSV, by name.

    Raises
    ------
    InputError
        If the runs share fewer than two methods, or if a user's file would be lost. No file is
        written then.
    """
    runs = open_runs(locations, job.setting)
    data_sets = group_by_data_set(runs)
    available = methods_of(runs)
    in_runs = [pair for compared in runs for pair in given_names(compared.run.summary)]
    given = checked_names(job.name, available, in_runs)
    requested = [
        method_named(method, available, [*in_runs, *given], "--method: ") for method in job.method
    ]
    scores = scores_by_run(runs, requested, dict(given))
    shared = scores.dropna(axis=1)
    if len(shared.columns) < 2:
        hint = "give another --method" if job.method else "sweep the same candidates in each"
        raise InputError(
            f"a comparison takes two methods, and the runs share only {shared.columns[0]}; {hint}"
        )
    means = {}
    for name, group in data_sets.items():
        means[name] = shared.loc[[compared.run.path for compared in group]].mean()
    comparison = Comparison(
        scores=pd.DataFrame(means).T.round(12),
        names=_method_names(runs, list(shared), given),
        data_sets=data_sets,
        warnings=list(comparison_warnings(data_sets, scores)),
        folder=open_folder(job.out),
    )
    files = {f"{name}.csv": csv_bytes(table) for name, table in comparison.tables.items()}
    _write_files(comparison.folder, files | report(comparison), job.overwrite)
    return comparison


def _method_names(
    runs: Sequence[ComparedRun], methods: Sequence[str], given: Pairs
) -> dict[str, str]:
    """Return each method's name: the one `given`, or else its runs', or else the usual one."""
    from_runs: dict[str, str] = {}
    for compared in runs:
        from_runs.update(given_names(compared.run.summary))
    from_runs = {method: from_runs[method] for method in methods if method in from_runs}
    in_use = [*from_runs.values(), *dict(given).values()]
    unambiguous = {method: name for method, name in from_runs.items() if in_use.count(name) == 1}
    # A tuned family is named after its members, such as KCRC if all of them have a kernel.
    members = []
    for run in runs:
        for member in run.kinds:
            if any(standing_for(method, [member]) for method in methods):
                members.append(member)
    names = names_of(dict.fromkeys([*methods, *members]), (unambiguous | dict(given)).items())
    return {method: names[method] for method in methods}


def _write_files(folder: Folder, files: dict[str, bytes], overwrite: bool) -> None:
    """Write all the files or, if one would replace a user's work, none."""
    folder.children()  # refuses a path that is a file
    outputs = [OutputFile(folder, name, overwrite) for name in files]
    for output in outputs:
        output.check()
    for output in outputs:
        output.write([files[output.name]])
