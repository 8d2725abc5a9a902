"""A run's tables, seen from the setting that the reducer chose."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from crdask.outputs.method_names import kinds_in, names_of, paper_rows
from crdask.outputs.run_folder import Run, rows_of
from crdask.outputs.summary import ChosenHeadline
from crdask.outputs.wording import draws_in_words, metric_in_words
from crdask.report.canvas import figure_labels
from crdask.store.run.plan import SettingPlan

Setting = dict[str, Any]


@dataclass(eq=False)
class Findings:
    run: Run

    @property
    def chosen(self) -> ChosenHeadline:
        return self.run.summary["chosen"]

    @property
    def setting(self) -> Setting:
        return dict(self.chosen["setting"])

    @property
    def settings(self) -> list[Setting]:
        return list(self.run.summary["settings"])

    @cached_property
    def setting_plan(self) -> SettingPlan:
        return self.run.setting_plans(**self.setting)[0]

    @property
    def metric(self) -> str:
        return metric_in_words(self.run.summary["metric"])

    def rows(self, table: str, setting: Setting | None = None) -> pd.DataFrame:
        """A table's rows for one setting; by default the chosen one."""
        return rows_of(self.run.table(table), setting or self.setting)

    def methods_in(self, setting: Setting) -> pd.DataFrame:
        """By method, with the columns `validation` and `test` in the run's metric."""
        table, (validation, test) = self.rows("methods", setting), self.run.metric_columns
        return table.assign(validation=table[validation], test=table[test]).set_index("method")

    @cached_property
    def methods(self) -> pd.DataFrame:
        return self.methods_in(self.setting)

    @property
    def n_draws(self) -> int:
        return int(self.methods["n_draws"].iloc[0])

    @property
    def draws(self) -> str:
        """What the means are over, as in `5 splits × 10 Φ`."""
        return self.draws_in(self.setting)

    @property
    def predicted_by(self) -> str:
        """How the rows of predictions.csv differ from those draws, as the end of a sentence."""
        splits, several_phi = self.chosen["splits"], self.n_draws > len(self.chosen["splits"])
        if len(splits) > 1:
            return f", for which each split chose its own model{' and Φ' * several_phi}"
        return ", under the Φ that validates best" * several_phi

    def draws_in(self, setting: Setting) -> str:
        n_splits, n_draws = map(
            int, self.rows("methods", setting)[["n_resamples", "n_draws"]].iloc[0]
        )
        return draws_in_words(n_splits, n_draws)

    @cached_property
    def paper_rows(self) -> list[str]:
        return paper_rows(kinds_in(self.run.methods), [self.run.summary["reducing"]])

    @cached_property
    def names(self) -> dict[str, str]:
        """By spelling, each method's name: the user's, or the field's."""
        spellings = dict.fromkeys([*self.run.methods["method"], *self.paper_rows])
        return names_of(spellings, self.run.summary["reducing"]["name"])

    @cached_property
    def labels(self) -> dict[str, str]:
        """The names as figures show them."""
        return figure_labels(self.names)


def by_validation(methods: pd.DataFrame) -> pd.DataFrame:
    """The best first; of any that tie, the simplest."""
    return methods.sort_values("validation", ascending=False, kind="stable")


def of_kind(methods: pd.DataFrame, *kinds: str) -> pd.DataFrame:
    return methods[methods["kind"].isin(kinds)]
