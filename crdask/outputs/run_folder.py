"""A run's outputs, as `crdask.open_run` returns them."""

import io
import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from crdask.errors import InputError
from crdask.files import Folder, open_folder
from crdask.outputs.method_names import kinds_in, names_of, paper_rows
from crdask.outputs.summary import RunSummary, SettingColumns, given_names, read_summary
from crdask.store.run.choice import Choice
from crdask.store.run.plan import Plan, Scored, SettingPlan, matches
from crdask.store.run.split_scores import SplitScores
from crdask.store.run.store import STORE, RunStore, stored_identity

if TYPE_CHECKING:
    import xarray

_TEXT_COLUMNS = ("noise", "true", "predicted", "view", "class", "id", "group", "label", "feature")


def rows_of(table: pd.DataFrame, setting: SettingColumns) -> pd.DataFrame:
    """Return the rows of a run's `table` that have the values in `setting`."""
    if not setting:
        return table
    return table[np.all([_has_value(table[key], value) for key, value in setting.items()], axis=0)]


def _has_value(column: "pd.Series[Any]", value: object) -> "pd.Series[bool]":
    """Return whether each cell is `value`, in any type or case."""
    text = str(value).lower()
    levels = [level for level in column.unique() if level == value or str(level).lower() == text]
    return column.isin(levels)


@dataclass(eq=False)
class Run:
    """The tables of a run as pandas data frames, with its summary and its stored residuals.

    Attributes
    ----------
    folder
        The folder of the outputs.
    summary
        The content of `summary.json`, as a plain dictionary.
    written
        CSV files that are already in memory, by name, so that the reducer's report reads none.
    """

    folder: Folder
    summary: RunSummary = field(repr=False)
    written: dict[str, bytes] = field(default_factory=dict, repr=False)
    _tables: dict[str, pd.DataFrame] = field(default_factory=dict, repr=False)

    @classmethod
    def open(cls, location: str | os.PathLike[str]) -> "Run":
        """Open the run at `location`, which is a local folder or an S3 address.

        Raises
        ------
        InputError
            If the folder is not a run, or the run has no results yet.
        """
        folder = open_folder(location)
        has_store = stored_identity(folder) is not None
        summary = read_summary(folder)
        if summary is None:
            if has_store:
                raise InputError(
                    f"{folder} has no results yet. Finish the sweep, or run `crdask reduce` for "
                    "the results so far"
                )
            raise InputError(f"{folder} is not a run. Give the folder that a sweep wrote")
        return cls(folder, summary)

    @property
    def path(self) -> str:
        """The location of the run's outputs."""
        return self.folder.location

    @property
    def metric_columns(self) -> tuple[str, str]:
        """The validation and test columns of the metric that the run aimed at."""
        name = "balanced_accuracy" if self.summary["metric"] == "balanced" else "accuracy"
        return f"validation_{name}", f"test_{name}"

    @property
    def term_column(self) -> str:
        """In a table with a row for each split, the column whose mean is the run's test figure."""
        has_terms = self.summary["metric"] == "balanced" and "test_balanced_term" in self.results
        return "test_balanced_term" if has_terms else self.metric_columns[1]

    def has(self, name: str) -> bool:
        """Return whether the run has a table with this `name`."""
        return f"{name}.csv" in (*self.written, *self.summary.get("files", ()))

    def table(self, name: str) -> pd.DataFrame:
        """Return the table with this `name`, which is that of its file without `.csv`."""
        if name not in self._tables:
            content = self.written.get(f"{name}.csv") or self.folder.get(f"{name}.csv")
            # A file that the summary does not list is the user's own.
            if content is None or not self.has(name):
                raise InputError(
                    f"{self.folder} has no {name}.csv that crdask wrote. Run `crdask reduce` on "
                    "it to write its tables again"
                )
            self._tables[name] = pd.read_csv(
                io.BytesIO(content),
                dtype=dict.fromkeys(_TEXT_COLUMNS, str),
                converters={"train_size": _train_size},
                keep_default_na=False,
                na_values=[""],
            )
        return self._tables[name]

    @property
    def results(self) -> pd.DataFrame:
        """The accuracies of every method in each setting, split and realization."""
        return self.table("results")

    @property
    def methods(self) -> pd.DataFrame:
        """The mean accuracies of every method in each setting, with intervals."""
        return self.table("methods")

    @property
    def paths(self) -> pd.DataFrame:
        """The mean accuracy along CROC's path between each pair of candidates."""
        return self.table("paths")

    @property
    def weights(self) -> pd.DataFrame:
        """The weight of each candidate in each blend."""
        return self.table("weights")

    @property
    def predictions(self) -> pd.DataFrame:
        """The label that the chosen model gives each test sample, with its probabilities."""
        return self.table("predictions")

    @cached_property
    def method_names(self) -> dict[str, str]:
        """The name under which each method is shown, by spelling: the user's, or the usual one."""
        kinds = kinds_in(self.methods)
        in_paper = paper_rows(kinds, [self.summary["reducing"]])
        return names_of(dict.fromkeys([*kinds, *in_paper]), given_names(self.summary))

    @cached_property
    def store(self) -> RunStore:
        """The store beside these outputs or, if they were written elsewhere, the one reduced."""
        is_beside = STORE in self.folder.children()
        return RunStore.open(self.folder if is_beside else open_folder(self.summary["run"]))

    @cached_property
    def plan(self) -> Plan:
        """The plan as it was reduced: with only the candidates that the tables show."""
        return Plan.from_record(self.summary["plan"])

    @cached_property
    def choice(self) -> Choice:
        """The stored blends and choices, from which `predict` and `export` build models."""
        choice = Choice.load(self.folder)
        if choice is None:
            raise InputError(
                f"{self.folder} does not record which model was chosen. Run `crdask reduce` on it"
            )
        return choice

    def setting_plans(self, **setting: Any) -> list[SettingPlan]:
        """Return the plans of the settings with the values in `setting`, such as `dim=80`."""
        pairs = zip(self.plan.setting_plans, self.summary["settings"], strict=True)
        plans = [plan for plan, columns in pairs if matches(columns, setting)]
        if not plans:
            raise InputError(f"{self.folder} has no setting with {setting}")
        return plans

    def residuals(
        self, split: Scored = "test", resample: int = 0, realization: int = 0, **setting: Any
    ) -> "xarray.DataArray":
        """Return the stored scores of one draw, with each sample's row and label.

        Parameters
        ----------
        split
            Whose scores to return: those of the "test" or of the "validation" samples.
        resample, realization
            The numbers of the split and of Φ.
        **setting
            Values that name one setting, such as `dim=80`. By default it is the chosen one.

        Returns
        -------
        xarray.DataArray
            The scores, with the dimensions (sample, candidate, class).
        """
        import xarray

        setting_plan, *others = self.setting_plans(**(setting or self.summary["chosen"]["setting"]))
        if others:
            raise InputError(
                f"{len(others) + 1} settings have {setting}. Give more of the wanted setting's "
                "values, such as dim or noise"
            )
        if resample >= setting_plan.n_resamples or realization >= setting_plan.n_realizations:
            raise InputError(
                f"there are {setting_plan.n_resamples} resamples and "
                f"{setting_plan.n_realizations} realizations"
            )
        stored = SplitScores(self.store, setting_plan, resample)
        rows = stored.rows(split)
        identity = self.store.identity
        names = np.array(identity.names)
        return xarray.DataArray(
            stored.read_rows(split, realization, np.arange(len(rows))),
            dims=("sample", "candidate", "class"),
            coords={
                "sample": rows,
                "label": ("sample", names[self.store.labels()[rows]]),
                "candidate": [candidate.spelling for candidate in setting_plan.candidates],
                "class": names[: identity.n_classes],
            },
        )


def _train_size(text: str) -> int | float | str:
    """Parse a `train_size`, which is "all", a number for each class, or a share of each class."""
    if text == "all":
        return text
    return int(text) if text.isdigit() else float(text)
