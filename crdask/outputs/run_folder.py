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
from crdask.outputs.summary import RunSummary, SettingColumns, read_summary
from crdask.store.run.choice import Choice
from crdask.store.run.plan import Plan, Scored, SettingPlan, matches
from crdask.store.run.split_scores import SplitScores
from crdask.store.run.store import STORE, RunStore, stored_identity

if TYPE_CHECKING:
    import xarray

_TEXT_COLUMNS = ("noise", "true", "predicted", "view", "class", "id", "label", "feature")


def rows_of(table: pd.DataFrame, setting: SettingColumns) -> pd.DataFrame:
    """The rows of a run's table that belong to a setting."""
    same = [
        (table[key] == value) | (table[key].astype(str).str.lower() == str(value).lower())
        for key, value in setting.items()
    ]
    return table[np.all(same, axis=0)] if same else table


@dataclass(eq=False)
class Run:
    """The tables of a run as pandas data frames, its summary, and its stored residuals.

    written : the CSV files that the reducer has just made, so that its report reads none.
    """

    folder: Folder
    summary: RunSummary = field(repr=False)
    written: dict[str, bytes] = field(default_factory=dict, repr=False)
    _tables: dict[str, pd.DataFrame] = field(default_factory=dict, repr=False)

    @classmethod
    def open(cls, location: str | os.PathLike[str]) -> "Run":
        folder = open_folder(location)
        started = stored_identity(folder) is not None
        summary = read_summary(folder)
        if summary is None:
            cause = (
                "has no results yet; finish the sweep, or reduce it" if started else "is not a run"
            )
            raise InputError(f"{folder} {cause}")
        return cls(folder, summary)

    @property
    def path(self) -> str:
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
        """Whether there is a table of this name."""
        return f"{name}.csv" in (*self.written, *self.summary.get("files", ()))

    def table(self, name: str) -> pd.DataFrame:
        """The table in `<name>.csv`."""
        if name not in self._tables:
            content = self.written.get(f"{name}.csv") or self.folder.get(f"{name}.csv")
            # A file that the summary does not list is the user's own.
            if content is None or not self.has(name):
                raise InputError(f"{self.folder} has no {name}.csv of crdask's; reduce it again")
            self._tables[name] = pd.read_csv(
                io.BytesIO(content),
                dtype=dict.fromkeys(_TEXT_COLUMNS, str),
                converters={"train_size": _size},
                keep_default_na=False,
                na_values=[""],
            )
        return self._tables[name]

    @property
    def results(self) -> pd.DataFrame:
        return self.table("results")

    @property
    def methods(self) -> pd.DataFrame:
        return self.table("methods")

    @property
    def paths(self) -> pd.DataFrame:
        return self.table("paths")

    @property
    def weights(self) -> pd.DataFrame:
        return self.table("weights")

    @property
    def predictions(self) -> pd.DataFrame:
        return self.table("predictions")

    @cached_property
    def store(self) -> RunStore:
        """The store beside these outputs or, if they were written elsewhere, the one reduced."""
        beside = STORE in self.folder.children()
        return RunStore.open(self.folder if beside else open_folder(self.summary["run"]))

    @cached_property
    def plan(self) -> Plan:
        """The plan as it was reduced: with only the candidates that the tables show."""
        return Plan.from_record(self.summary["plan"])

    @cached_property
    def choice(self) -> Choice:
        if (found := Choice.load(self.folder)) is None:
            raise InputError(f"{self.folder} holds no choice; reduce the run again")
        return found

    def setting_plans(self, **setting: Any) -> list[SettingPlan]:
        """The settings with these values, as in `cells(projection="pca", dim=80)`."""
        pairs = zip(self.plan.setting_plans, self.summary["settings"], strict=True)
        found = [setting_plan for setting_plan, columns in pairs if matches(columns, setting)]
        if not found:
            raise InputError(f"{self.folder} has no setting with {setting}")
        return found

    def residuals(
        self, split: Scored = "test", resample: int = 0, realization: int = 0, **setting: Any
    ) -> "xarray.DataArray":
        """One draw's scores as (sample, candidate, class), with each sample's row and label.

        The setting is the chosen one, unless keywords such as `dim=80` name another.
        """
        import xarray

        setting_plan, *others = self.setting_plans(**(setting or self.summary["chosen"]["setting"]))
        if others:
            raise InputError(
                f"{len(others) + 1} settings have {setting}; name more of their columns"
            )
        if resample >= setting_plan.n_resamples or realization >= setting_plan.n_realizations:
            raise InputError(
                f"there are {setting_plan.n_resamples} resamples and "
                f"{setting_plan.n_realizations} realizations"
            )
        draw, identity = SplitScores(self.store, setting_plan, resample), self.store.identity
        rows, names = draw.split.rows(split), np.array(identity.names)
        return xarray.DataArray(
            draw.read_rows(split, realization, np.arange(len(rows))),
            dims=("sample", "candidate", "class"),
            coords={
                "sample": rows,
                "label": ("sample", names[self.store.labels()[rows]]),
                "candidate": [entry.spelling for entry in setting_plan.candidates],
                "class": names[: identity.n_classes],
            },
        )


def _size(text: str) -> int | float | str:
    return text if text == "all" else int(text) if text.isdigit() else float(text)
