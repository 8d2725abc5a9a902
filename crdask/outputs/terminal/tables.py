"""The tables under a run's answer: its methods, and what the user swept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from crdask.combine.registry import parse_combiners
from crdask.config.options import ALL_METHODS
from crdask.outputs.answer import ResultWording
from crdask.outputs.method_names import kinds_in, standing_for
from crdask.outputs.run_folder import Run, rows_of
from crdask.outputs.settings import VARIABLES, apart_from, setting_order, swept
from crdask.outputs.summary import Headline, SettingColumns, given_names, holdouts_of
from crdask.outputs.terminal.lines import INDENT, aligned
from crdask.outputs.wording import (
    condition_in_words,
    distinctions,
    draws_in_words,
    measurement_noun,
    range_in_words,
    setting_in_words,
)

MAX_COLUMNS = 10  # of figures side by side; more settings go into a further table
MAX_CONDITIONS = 12


@dataclass(frozen=True, eq=False)
class MethodsTable:
    """The methods of a `run` that matter: the chosen one, the user's own, and each view alone.

    Attributes
    ----------
    has_named_candidates
        Whether the user named the candidates, which are then all shown. Of the default pool, only
        the best is.
    """

    run: Run
    has_named_candidates: bool

    def lines(self) -> Iterator[str]:
        """Yield the table, with a column for each setting if there are several to compare."""
        if len(self._swept_settings) == 1:
            yield from self._in_one_setting()
        else:
            yield from self._across(self._swept_settings)
        n_hidden = len(set(self.run.methods["method"]) - set(self._remarks))
        if n_hidden:
            yield f"{INDENT}and {n_hidden:,} more in methods.csv"

    @cached_property
    def _wording(self) -> ResultWording:
        return ResultWording.of(self.run)

    @cached_property
    def _remarks(self) -> dict[str, str]:
        """The methods that have a row, in order, each with a remark on its role or with ""."""
        summary = self.run.summary
        chosen = summary["chosen"]
        remarks = {chosen["method"]: "the chosen model"}
        remarks.setdefault(chosen["default"], "the default")
        if not self.has_named_candidates and chosen["reason"] != "rule":
            remarks.setdefault(chosen["best_candidate"], self._wording.best_candidate_role)
        kinds = kinds_in(self.run.methods)
        for method in self._named_methods(kinds):
            remarks.setdefault(method, "a baseline" if kinds[method] == "baseline" else "")
        views = [view for view in summary["views"] if view["setting"] == chosen["setting"]]
        if len(views) > 1:
            for view in views:
                if not remarks.get(view["method"]):
                    names_view = view["method"].endswith(f"@{view['view']}")
                    which = "this view" if names_view else f"the view {view['view']}"
                    remarks[view["method"]] = f"{which} alone"
        for setting, choice in zip(summary["settings"], summary["choices"], strict=True):
            if setting in self._swept_settings:
                remarks.setdefault(choice["method"], "chosen in another column")
        hidden = kinds.keys() - remarks.keys()
        if len(hidden) == 1:  # its row takes no more room than a line that says it is hidden
            remarks[hidden.pop()] = ""
        return remarks

    def _named_methods(self, kinds: dict[str, str]) -> list[str]:
        """Return the methods that the user named with any flag, in the order of `kinds`."""
        summary = self.run.summary
        named = {
            *parse_combiners(summary["reducing"]["combiner"]),
            *(spelling for spelling, _ in given_names(summary)),
            *(standing_for(each, kinds) for each in summary["compared"] if each != ALL_METHODS),
        }
        named_kinds = {"baseline", "candidate"} if self.has_named_candidates else {"baseline"}
        return [method for method, kind in kinds.items() if method in named or kind in named_kinds]

    def _label(self, method: str) -> str:
        name, remark = self._wording.name(method), self._remarks[method]
        return f"{name}: {remark}" if remark else name

    def _figures(self, setting: SettingColumns, column: str) -> list[str]:
        """Return each shown method's figure in a `setting`, or a dash if it has none there."""
        figures: pd.Series[float] = rows_of(self.run.methods, setting).set_index("method")[column]
        return [self._wording.share(figures.get(method)) for method in self._remarks]

    def _caption(self, varying: str, fixed: str) -> str:
        """Return the line above a table, from what is `varying` in it and what is `fixed`."""
        table = rows_of(self.run.methods, self._wording.headline["setting"])
        n_splits, n_draws = map(int, table[["n_resamples", "n_draws"]].iloc[0])
        details = [fixed] if fixed else []
        if n_draws > 1:
            details.append(f"mean of {draws_in_words(n_splits, n_draws)}")
        return f"{varying} ({'; '.join(details)}):" if details else f"{varying}:"

    def _in_one_setting(self) -> Iterator[str]:
        setting = self._wording.headline["setting"]
        headings = dict(zip(("validation", "test"), self.run.metric_columns, strict=True))
        if self.run.summary["metric"] == "balanced":
            headings["test (plain)"] = "test_accuracy"
        elif self.run.summary["uneven"]:
            headings["test (balanced)"] = "test_balanced_accuracy"
        columns = [self._figures(setting, column) for column in headings.values()]
        rows = zip(*columns, map(self._label, self._remarks), strict=True)
        metric = self._wording.metric.capitalize()
        yield self._caption(f"{metric} of each method", setting_in_words(setting))
        yield from aligned([[*headings, "method"], *rows])

    @cached_property
    def _swept_settings(self) -> list[SettingColumns]:
        """The settings that get a column each.

        They are those that competed with the chosen one. If none did, and the user has named
        candidates and swept a single condition, they are that condition's levels.
        """
        summary = self.run.summary
        settings = sorted(summary["settings"], key=setting_order)
        condition = summary["chosen"]["condition"].items()
        rivals = [setting for setting in settings if condition <= setting.items()]
        if len(rivals) == 1 and self.has_named_candidates and len(swept(settings)) == 1:
            return settings
        return rivals

    def _across(self, settings: Sequence[SettingColumns]) -> Iterator[str]:
        chosen = self._wording.headline
        key = next(iter(swept(settings)), "dim")
        variable = VARIABLES[key]
        headings = [[variable.heading(setting[key]) for setting in settings]]
        titles = ["method"]
        axis = variable.title
        fixed = condition_in_words(chosen["setting"])
        projections = [setting["projection"] for setting in settings]
        if len(set(projections)) > 1:
            headings.insert(0, projections)
            titles.insert(0, "projection")
        elif key == "dim":
            axis = f"number of {measurement_noun(projections[0])}s"
        else:
            fixed = setting_in_words(apart_from(chosen["setting"], key))
        yield self._caption(f"Test {self._wording.metric} by {axis}", fixed)

        _, test = self.run.metric_columns
        rows = [*headings, *zip(*(self._figures(each, test) for each in settings), strict=True)]
        labels = [*titles, *map(self._label, self._remarks)]
        for start in range(0, len(settings), MAX_COLUMNS):
            part = slice(start, start + MAX_COLUMNS)
            yield from aligned(
                [[*row[part], label] for row, label in zip(rows, labels, strict=True)]
            )


def conditions_table(run: Run) -> Iterator[str]:
    """Yield the table of the model that `run` chose in each condition, such as each noise level.

    There is none if the answer has already stated every condition.
    """
    summary = run.summary
    headlines = sorted(summary["headlines"], key=lambda each: setting_order(each["condition"]))
    if len(headlines) == len(holdouts_of(summary)):
        return
    shown = _shown_conditions(headlines, summary["chosen"])
    is_scene = "holdout" in summary["chosen"]["setting"]
    phrases = distinctions([headline["setting"] for headline in headlines])
    scene_headings = ["class average", "kappa"] if is_scene else []
    rows = [["test", "95% interval", *scene_headings, "condition: model"]]
    for headline, phrase in zip(headlines, phrases, strict=True):
        if headline in shown:
            wording = ResultWording(run, headline)
            figures = [wording.score, range_in_words(headline["interval"], wording.digits)]
            if is_scene:
                figures += [wording.share(headline["balanced_accuracy"]), wording.kappa]
            rows.append([*figures, f"{phrase}: {wording.name(headline['method'])}"])
    yield ""
    yield f"{ResultWording.of(run).metric.capitalize()} of the model chosen for each condition:"
    yield from aligned(rows)
    if len(shown) < len(headlines):
        yield f"{INDENT}and {len(headlines) - len(shown):,} more in summary.json"


def _shown_conditions(headlines: Sequence[Headline], chosen: Headline) -> list[Headline]:
    """Return the conditions most like the `chosen` one, and the one that tests worst.

    Without the worst, a shortened table would flatter the model.
    """

    def n_differences(headline: Headline) -> int:
        return len(headline["condition"].items() - chosen["condition"].items())

    worst = min(headlines, key=lambda headline: headline["test"])
    others = sorted((each for each in headlines if each is not worst), key=n_differences)
    return [*others[: MAX_CONDITIONS - 1], worst]
