"""The tables that papers print: method by the level of each variable, and class by method."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from crdask.outputs.csv_files import as_text
from crdask.outputs.method_names import kinds_in, names_of, paper_rows, standing_for
from crdask.outputs.run_folder import rows_of
from crdask.outputs.settings import (
    VARIABLES,
    apart_from,
    level_column,
    series_along,
    setting_order,
    table_variables,
)
from crdask.outputs.summary import RunSummary, SettingColumns

# The overall figures under the classes, with their columns in `methods.csv`.
OVERALL = {"OA": "test_accuracy", "AA": "test_balanced_accuracy", "kappa": "test_kappa"}


def paper_tables(tables: dict[str, pd.DataFrame], summary: RunSummary) -> dict[str, pd.DataFrame]:
    """Return a table such as `by_dim` for each variable, and `by_class` for each headline.

    The settings are those of `summary`. All are made from the `methods` and `recalls` among the
    other `tables`.
    """
    kinds = kinds_in(tables["methods"])
    rows = paper_rows(kinds, [summary["reducing"]])
    names = names_of([*kinds, *rows], summary["reducing"]["name"])
    test_column = OVERALL["AA" if summary["metric"] == "balanced" else "OA"]
    by_level = {}
    for name, key in table_variables(summary["settings"]).items():
        table = _by_level(tables["methods"], summary["settings"], key, rows, test_column)
        after_method = list(table).index("method") + 1
        table.insert(after_method, "name", [as_text(names[row]) for row in table["method"]])
        by_level[name] = table
    headlines = sorted(summary["headlines"], key=lambda each: setting_order(each["condition"]))
    by_class = [_by_class(tables, headline["setting"], rows) for headline in headlines]
    return by_level | {"by_class": pd.concat(by_class)}


def _by_paper_row(
    methods: pd.DataFrame, setting: SettingColumns, rows: Sequence[str]
) -> pd.DataFrame:
    """Return the setting's part of `methods`, indexed by the paper's row that each method fills."""
    in_setting = rows_of(methods, setting).set_index("method", drop=False)
    filled = {}
    for row in rows:
        if method := standing_for(row, in_setting.index):
            filled[row] = method
    return in_setting.loc[list(filled.values())].set_axis(list(filled))


def _by_level(
    methods: pd.DataFrame,
    settings: Sequence[SettingColumns],
    key: str,
    rows: Sequence[str],
    test_column: str,
) -> pd.DataFrame:
    """Return a table with two columns for each level of the variable `key`.

    It has a row for each method in each series of settings along that variable.
    """
    lines = []
    for series in series_along(settings, key):
        by_row: dict[str, dict[str, Any]] = {}
        for setting in series:
            shown = _by_paper_row(methods, setting, rows)
            for row, mean, std in zip(shown.index, shown[test_column], shown["std"], strict=True):
                line = by_row.setdefault(row, apart_from(setting, key) | {"method": row})
                line[level_column("mean", setting[key])] = mean
                line[level_column("std", setting[key])] = std
        lines += [by_row[row] for row in rows if row in by_row]
    levels = sorted({setting[key] for setting in settings}, key=VARIABLES[key].order)
    figures = [level_column(figure, level) for level in levels for figure in ("mean", "std")]
    return pd.DataFrame(lines, columns=[*apart_from(settings[0], key), "method", *figures])


def _by_class(
    tables: dict[str, pd.DataFrame], setting: SettingColumns, rows: Sequence[str]
) -> pd.DataFrame:
    """Return a table with a column for each method, and a row for each class and overall figure."""
    recalls = rows_of(tables["recalls"], setting)
    classes = recalls.drop_duplicates("class_index")
    blanks = [None for _ in OVERALL]
    columns: dict[str, Any] = {"class": [*classes["class"], *OVERALL]}
    for key in ("class_index", "n_train", "n_test"):
        columns[key] = pd.array([*classes[key], *blanks], dtype="Int64")
    for row, figures in _by_paper_row(tables["methods"], setting, rows).iterrows():
        method_recalls = recalls.loc[recalls["method"] == figures["method"], "test_recall"]
        columns[row] = [*method_recalls, *figures[list(OVERALL.values())]]
    return pd.DataFrame(setting | columns)
