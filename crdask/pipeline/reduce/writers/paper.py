"""The tables that papers print: method by training size, and class by method."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from crdask.outputs.csv_files import as_text
from crdask.outputs.method_names import kinds_in, names_of, paper_rows, standing_for
from crdask.outputs.run_folder import rows_of
from crdask.outputs.summary import RunSummary, SettingColumns

# The overall figures under the classes, with their columns in `methods.csv`.
OVERALL = {"OA": "test_accuracy", "AA": "test_balanced_accuracy", "kappa": "test_kappa"}


def paper_tables(tables: dict[str, pd.DataFrame], summary: RunSummary) -> dict[str, pd.DataFrame]:
    """Return `by_size` for all settings, and `by_class` for those of the headlines in `summary`.

    Both are made from the `methods` and `recalls` among the other `tables`.
    """
    kinds = kinds_in(tables["methods"])
    rows = paper_rows(kinds, [summary["reducing"]])
    names = names_of([*kinds, *rows], summary["reducing"]["name"])
    test_column = OVERALL["AA" if summary["metric"] == "balanced" else "OA"]
    by_size = _by_size(tables["methods"], summary["settings"], rows, test_column)
    after_method = list(by_size).index("method") + 1
    by_size.insert(after_method, "name", [as_text(names[row]) for row in by_size["method"]])
    by_class = [_by_class(tables, headline["setting"], rows) for headline in summary["headlines"]]
    return {"by_size": by_size, "by_class": pd.concat(by_class)}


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


def _by_size(
    methods: pd.DataFrame, settings: Sequence[SettingColumns], rows: Sequence[str], test_column: str
) -> pd.DataFrame:
    """Return a table with two columns for each size, and rows by method and other settings."""
    groups: dict[tuple[object, ...], dict[str, dict[str, Any]]] = {}
    for setting in sorted(settings, key=_size_order):
        size = setting["train_size"]
        rest = {key: value for key, value in setting.items() if key not in ("train_size", "scale")}
        lines = groups.setdefault(tuple(rest.values()), {})
        shown = _by_paper_row(methods, setting, rows)
        for row, mean, spread in zip(shown.index, shown[test_column], shown["std"], strict=True):
            line = lines.setdefault(row, rest | {"method": row})
            line |= {f"mean_{size}": mean, f"std_{size}": spread}
    return pd.DataFrame([lines[row] for lines in groups.values() for row in rows if row in lines])


def _size_order(setting: SettingColumns) -> float:
    size = setting["train_size"]
    return float("inf") if size == "all" else float(size)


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
