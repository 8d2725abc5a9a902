"""What a sweep can vary: each variable's order and words, and the series of settings along it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from crdask.outputs.summary import SettingColumns
from crdask.store.run.plan import noise_order

_HOLDOUT_NAMES = {"pixels": "scattered pixels", "blocks": "separate regions"}


@dataclass(frozen=True)
class SettingVariable:
    """A column of the settings that a table or a figure can run along. Its values are its levels.

    Attributes
    ----------
    title
        What an axis or a caption calls it.
    heading, phrase
        Functions that give a level as the heading of a column, and as part of a sentence. The
        phrase is empty for the level that goes without saying, such as no noise.
    order
        A function that gives a level's key for sorting.
    is_share
        Whether the levels are shares of one whole, so that a figure can place them to scale.
    plain_level
        The phrase for the level that goes without saying, for when it stands beside other levels.
    """

    title: str
    heading: Callable[[Any], str]
    phrase: Callable[[Any], str]
    order: Callable[[Any], Any] = float
    is_share: bool = False
    plain_level: str = ""


def _in_percent(share: float) -> str:
    return f"{100 * share:g}%"


def _size_heading(size: float | str) -> str:
    return _in_percent(size) if isinstance(size, float) else str(size).capitalize()


def _size_phrase(size: float | str) -> str:
    if size == "all":
        return ""
    if isinstance(size, float):
        return f"training on {_in_percent(size)} of each class"
    return f"training on {size} per class"


def _unlimited_last(level: float | str) -> float:
    return float("inf") if level in ("all", 0) else float(level)


def _damage(title: str, participle: str) -> SettingVariable:
    """Return a variable whose levels are the share of each test sample that is damaged."""
    return SettingVariable(
        title,
        _in_percent,
        lambda share: f"{_in_percent(share)} {participle}" if share else "",
        is_share=True,
        plain_level=f"not {participle}",
    )


# By the name of the column. A setting need not have them all.
VARIABLES = {
    "dim": SettingVariable("number of measurements", str, lambda dim: ""),  # it is told with Φ
    "train_size": SettingVariable(
        "training samples per class",
        _size_heading,
        _size_phrase,
        _unlimited_last,
        plain_level="training on all samples",
    ),
    "noise": SettingVariable(
        "noise level",
        lambda noise: "None" if noise == "0" else noise,
        lambda noise: "" if noise == "0" else f"noise {noise}",
        noise_order,
        plain_level="no noise",
    ),
    "bits": SettingVariable(
        "bits per measurement",
        lambda bits: str(bits or "Exact"),
        lambda bits: f"{bits} bits" if bits else "",
        _unlimited_last,
        plain_level="exact measurements",
    ),
    "occlude": _damage("share of the image occluded", "occluded"),
    "corrupt": _damage("share of the values corrupted", "corrupted"),
    "holdout": SettingVariable(
        "holdout",
        lambda holdout: _HOLDOUT_NAMES[holdout].capitalize(),
        lambda holdout: f"testing on {_HOLDOUT_NAMES[holdout]}",
        lambda holdout: holdout == "blocks",
    ),
}
DAMAGE_VARIABLES = ("occlude", "corrupt")


def setting_order(setting: SettingColumns) -> tuple[Any, ...]:
    """Return a key that sorts a `setting` by its projection, and then by each variable's level."""
    levels = [variable.order(setting[key]) for key, variable in VARIABLES.items() if key in setting]
    projection = setting.get("projection", "")
    return (projection == "none", projection, *levels)


def swept(settings: Sequence[SettingColumns]) -> list[str]:
    """Return the names of the variables that have more than one level among `settings`."""
    return [key for key in VARIABLES if len({setting.get(key) for setting in settings}) > 1]


def apart_from(setting: SettingColumns, key: str) -> SettingColumns:
    """Return the part of a `setting` that stays fixed as the variable `key` changes.

    That leaves out the scaling too, which `auto` chooses for each setting.
    """
    return {name: value for name, value in setting.items() if name not in (key, "scale")}


def series_along(settings: Iterable[SettingColumns], key: str) -> list[list[SettingColumns]]:
    """Return `settings` in series that differ only in the variable `key`, all in their order."""
    series: dict[tuple[Any, ...], list[SettingColumns]] = {}
    for setting in sorted(settings, key=setting_order):
        series.setdefault(tuple(apart_from(setting, key).values()), []).append(setting)
    return sorted(series.values(), key=lambda each: setting_order(apart_from(each[0], key)))


def table_variables(settings: Sequence[SettingColumns]) -> dict[str, str]:
    """Return the variable of each table of method by level for `settings`, by the table's name.

    Every run has `by_size`, even with one training size.
    """
    return {f"by_{key}": key for key in swept(settings)} | {"by_size": "train_size"}


def level_column(figure: str, level: Any) -> str:
    """Return the name of the column for a `figure`, "mean" or "std", at a variable's `level`."""
    return f"{figure}_{level_text(level)}"


def level_text(level: Any) -> str:
    """Return a variable's `level` as it is typed in a flag."""
    return f"{level:.12g}" if isinstance(level, float) else str(level)
