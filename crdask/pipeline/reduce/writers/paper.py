"""The tables that papers print: method by training size, and class by method."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from crdask.combine.registry import combiners_for
from crdask.config.options import ReduceOptions
from crdask.outputs.csv_files import as_text
from crdask.outputs.method_names import (
    Pairs,
    check_names,
    kinds_in,
    names_of,
    paper_rows,
    standing_for,
    tuned,
)
from crdask.outputs.run_folder import rows_of
from crdask.outputs.summary import RunSummary
from crdask.store.run.plan import Plan

Setting = dict[str, Any]

OVERALL = {"OA": "test_accuracy", "AA": "test_balanced_accuracy", "kappa": "test_kappa"}


def check_named(plan: Plan, options: ReduceOptions, given: Pairs) -> None:
    """Refuse a `--name` for what will be no method of the run, nor a row of its tables."""
    members = dict.fromkeys(
        member for setting_plan in plan.setting_plans for member in setting_plan.members
    )
    known, families = [member.spelling for member in members], [member.name for member in members]
    for setting_plan in plan.setting_plans:
        known += combiners_for(setting_plan.members, options.combiner, setting_plan.n_realizations)
    check_names(given, [*known, *(tuned(each) for each in families if families.count(each) > 1)])


def paper_tables(tables: dict[str, pd.DataFrame], summary: RunSummary) -> dict[str, pd.DataFrame]:
    """`by_size` for every setting, and `by_class` for that of each headline."""
    methods, kinds = tables["methods"], kinds_in(tables["methods"])
    rows = paper_rows(kinds, [summary["reducing"]])
    names = names_of([*kinds, *rows], summary["reducing"]["name"])
    test = OVERALL["AA" if summary["metric"] == "balanced" else "OA"]
    by_size = _by_size(methods, summary["settings"], rows, test)
    by_size.insert(
        list(by_size).index("method") + 1,
        "name",
        [as_text(names[row]) for row in by_size["method"]],
    )
    by_class = [_by_class(tables, each["setting"], rows) for each in summary["headlines"]]
    return {"by_size": by_size, "by_class": pd.concat(by_class)}


def _shown(methods: pd.DataFrame, setting: Setting, rows: Sequence[str]) -> pd.DataFrame:
    """The setting's part of `methods`, indexed by the paper's row that each method fills."""
    own = rows_of(methods, setting).set_index("method", drop=False)
    found = {row: method for row in rows if (method := standing_for(row, own.index))}
    return own.loc[list(found.values())].set_axis(list(found))


def _by_size(
    methods: pd.DataFrame, settings: Sequence[Setting], rows: Sequence[str], test: str
) -> pd.DataFrame:
    """A row for each method in each setting but its size, and two columns for each size."""
    lines: dict[tuple[object, ...], dict[str, Setting]] = {}
    for setting in sorted(settings, key=lambda each: _size_order(each["train_size"])):
        size = setting["train_size"]
        rest = {key: value for key, value in setting.items() if key not in ("train_size", "scale")}
        by_method, shown = (
            lines.setdefault(tuple(rest.values()), {}),
            _shown(methods, setting, rows),
        )
        for row, mean, spread in zip(shown.index, shown[test], shown["std"], strict=True):
            line = by_method.setdefault(row, rest | {"method": row})
            line |= {f"mean_{size}": mean, f"std_{size}": spread}
    return pd.DataFrame([each[row] for each in lines.values() for row in rows if row in each])


def _size_order(size: int | float | str) -> float:
    return float("inf") if isinstance(size, str) else size


def _by_class(
    tables: dict[str, pd.DataFrame], setting: Setting, rows: Sequence[str]
) -> pd.DataFrame:
    """A column for each method; a row for each class, and then one for each overall figure."""
    shown, recalls = _shown(tables["methods"], setting, rows), rows_of(tables["recalls"], setting)
    classes, blank = recalls.drop_duplicates("class_index"), [None] * len(OVERALL)
    columns: dict[str, Any] = {"class": [*classes["class"], *OVERALL]}
    for key in ("class_index", "n_train", "n_test"):
        columns[key] = pd.array([*classes[key], *blank], dtype="Int64")
    for row, found in shown.iterrows():
        own = recalls.loc[recalls["method"] == found["method"], "test_recall"]
        columns[row] = [*own, *found[list(OVERALL.values())]]
    return pd.DataFrame(setting | columns)
