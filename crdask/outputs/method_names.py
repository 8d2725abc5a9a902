"""Methods as papers know them: the field's names, and which methods earn a row in a table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import pandas as pd

from crdask.combine.registry import COMBINERS, parse_combiners
from crdask.errors import InputError, unknown
from crdask.methods.registry import METHODS
from crdask.methods.spelling import expand
from crdask.model.view_fitting import method_and_view

Pairs = Iterable[tuple[str, str]]  # each a spelling and the user's name for it

CHOSEN = "chosen"  # stands for whichever model a run chose
_COMBINER_NAMES = {
    "tuned": "Best single",
    "croc": "CROC",
    "adaboost": "AdaBoost",
    "crboost": "CRBoosting",
    "crboost-t": "CRBoosting-T",
    "stack": "Stack",
    CHOSEN: "Chosen model",
}
_SELF_EVIDENT = ("omega", "kernel", "weights", "@")  # their values need no key


@dataclass(frozen=True)
class _Spelling:
    """A spelling taken apart. Its view, if it has one, is the option `@`."""

    family: str
    options: dict[str, str]

    @staticmethod
    @cache
    def of(spelling: str) -> "_Spelling":
        """Take a spelling apart."""
        method, view = method_and_view(spelling)
        spec = expand(method)[0]
        return _Spelling(spec.name, spec.options | ({"@": view} if view else {}))

    @property
    def acronym(self) -> str:
        """The field's name for the method, or the class's name if it is the user's own."""
        if self.family in METHODS:
            return METHODS[self.family].display_name(self.options)
        return _COMBINER_NAMES.get(self.family, self.family.rpartition(":")[2])


def names_of(spellings: Iterable[str], given: Pairs = ()) -> dict[str, str]:
    """Return a distinct name for each of `spellings`.

    The name is the user's, if one is `given`, or else the field's with whatever options set it
    apart. If that is still not distinct, it is the spelling itself.
    """
    parsed = {spelling: _Spelling.of(spelling) for spelling in spellings}
    by_heading = defaultdict(list)
    for spelling, method in parsed.items():
        by_heading[_heading(method, parsed.values())].append(spelling)
    names = {}
    for (acronym, *remarks), namesakes in by_heading.items():
        alike = [parsed[spelling] for spelling in namesakes]
        for spelling in namesakes:
            words = [*remarks, *_differences(parsed[spelling], alike)]
            names[spelling] = f"{acronym} ({', '.join(words)})" if words else acronym
    from_user = {spelling: text for spelling, text in given if spelling in names}
    uses = Counter((names | from_user).values())
    distinct = {
        spelling: names[spelling] if uses[names[spelling]] == 1 else spelling for spelling in parsed
    }
    return distinct | from_user


def _heading(method: _Spelling, methods: Iterable[_Spelling]) -> tuple[str, ...]:
    """Return the acronym and any remarks. A family may be tuned over several, as CRC and KCRC."""
    family = method.options.get("family")
    if method.family != "tuned" or not family:
        return (method.acronym,)
    acronyms = {other.acronym for other in methods if other.family == family}
    plain_acronym = _Spelling(family, {}).acronym
    if len(acronyms) > 1:
        return f"{plain_acronym} family", "tuned"
    return next(iter(acronyms), plain_acronym), "tuned"


def _differences(method: _Spelling, alike: Sequence[_Spelling]) -> list[str]:
    """Return the options of a method that set it apart from others with the same heading."""
    return [
        value if key in _SELF_EVIDENT else f"{key}={value}"
        for key, value in method.options.items()
        if any(other.options.get(key) != value for other in alike)
    ]


def check_names(given: Pairs, spellings: Iterable[str]) -> None:
    """Refuse a `given` name that is blank, is for none of `spellings`, or is used twice."""
    methods = dict.fromkeys(spellings)
    seen: dict[str, str] = {}
    for spelling, text in given:
        if spelling not in methods:
            raise InputError(f"--name: {unknown('method', spelling, methods)}")
        if not text.strip() or not text.isprintable():
            raise InputError(f"--name: {text!r} is blank or has a control character")
        if seen.setdefault(spelling, text) != text:
            raise InputError(f"--name: {spelling} is named both {seen[spelling]!r} and {text!r}")
        namesakes = [other for other in seen if seen[other] == text]
        if len(namesakes) > 1:
            raise InputError(f"--name: {' and '.join(namesakes)} are both named {text!r}")


def tuned(family: str) -> str:
    """Return the spelling of the combiner that takes the best-validating method of `family`."""
    return f"tuned:family={family}"


def kinds_in(methods: pd.DataFrame) -> dict[str, str]:
    """Return each method's kind by its spelling, from a run's `methods` table."""
    return dict(zip(methods["method"], methods["kind"], strict=True))


def paper_rows(kinds: Mapping[str, str], reducing: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return the methods that a paper would show: candidates, then baselines, then combiners.

    Spellings that share an acronym give way to their family as tuned on validation. A combiner's
    variants are shown only if they were asked for, and so is whatever the user has named.

    Parameters
    ----------
    kinds
        Each method's kind, by spelling, in the order of the tables.
    reducing
        The options of each reduction that the methods are from.
    """
    wanted = set(COMBINERS)
    for options in reducing:
        wanted.update(parse_combiners(options["combiner"]))
        wanted.update(spelling for spelling, _ in options.get("name", ()))
    parsed = {spelling: _Spelling.of(spelling) for spelling in kinds}
    singles = [spelling for spelling in kinds if parsed[spelling].family not in COMBINERS]
    uses = Counter((kinds[spelling], parsed[spelling].acronym) for spelling in singles)
    rows = []
    for spelling in sorted(singles, key=lambda spelling: kinds[spelling] == "baseline"):
        shares_acronym = uses[kinds[spelling], parsed[spelling].acronym] > 1
        if shares_acronym:
            rows.append(tuned(parsed[spelling].family))
        if not shares_acronym or spelling in wanted:
            rows.append(spelling)
    rows += [spelling for spelling in kinds if spelling in wanted]
    return list(dict.fromkeys(rows))


def standing_for(row: str, spellings: Iterable[str]) -> str | None:
    """Return which of a setting's `spellings` fills a paper's `row`, or None if none does.

    A family of one has nothing to tune, so its only method fills the family's tuned row.
    """
    methods = list(spellings)
    if row in methods:
        return row
    family = [method for method in methods if tuned(_Spelling.of(method).family) == row]
    return family[0] if len(family) == 1 else None
