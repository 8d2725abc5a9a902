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
_NAMES = {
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
class _Parts:
    """A spelling taken apart. Its view, if it has one, is the option `@`."""

    family: str
    options: dict[str, str]

    @staticmethod
    @cache
    def of(spelling: str) -> "_Parts":
        method, view = method_and_view(spelling)
        spec = expand(method)[0]
        return _Parts(spec.name, spec.options | ({"@": view} if view else {}))

    @property
    def acronym(self) -> str:
        if self.family in METHODS:
            return METHODS[self.family].display_name(self.options)
        return _NAMES.get(self.family, self.family.rpartition(":")[2])


def names_of(spellings: Iterable[str], given: Pairs = ()) -> dict[str, str]:
    """A distinct name for each spelling: the user's, or the field's with what sets it apart."""
    parts = {spelling: _Parts.of(spelling) for spelling in spellings}
    namesakes = defaultdict(list)
    for spelling, each in parts.items():
        namesakes[_heading(each, parts.values())].append(spelling)
    names = {}
    for (acronym, *remarks), alike in namesakes.items():
        for spelling in alike:
            words = [*remarks, *_differences(parts[spelling], [parts[other] for other in alike])]
            names[spelling] = f"{acronym} ({', '.join(words)})" if words else acronym
    own = {spelling: text for spelling, text in given if spelling in names}
    uses = Counter((names | own).values())
    return {each: own.get(each, names[each] if uses[names[each]] == 1 else each) for each in parts}


def _heading(method: _Parts, every: Iterable[_Parts]) -> tuple[str, ...]:
    """The acronym and any remarks. A family may be tuned over several, as CRC and KCRC."""
    if method.family != "tuned" or not (family := method.options.get("family")):
        return (method.acronym,)
    acronyms, plain = {each.acronym for each in every if each.family == family}, _Parts(family, {})
    if len(acronyms) > 1:
        return f"{plain.acronym} family", "tuned"
    return next(iter(acronyms), plain.acronym), "tuned"


def _differences(method: _Parts, alike: Sequence[_Parts]) -> list[str]:
    return [
        value if key in _SELF_EVIDENT else f"{key}={value}"
        for key, value in method.options.items()
        if any(other.options.get(key) != value for other in alike)
    ]


def check_names(given: Pairs, spellings: Iterable[str]) -> None:
    """Refuse a `--name` that names no method, is blank, or would make two methods one."""
    known, seen = dict.fromkeys(spellings), dict[str, str]()
    for spelling, text in given:
        if spelling not in known:
            raise InputError(f"--name: {unknown('method', spelling, known)}")
        if not text.strip() or not text.isprintable():
            raise InputError(f"--name: {text!r} is blank or has a control character")
        if seen.setdefault(spelling, text) != text:
            raise InputError(f"--name: {spelling} is named both {seen[spelling]!r} and {text!r}")
        if len(twins := [each for each in seen if seen[each] == text]) > 1:
            raise InputError(f"--name: {' and '.join(twins)} are both named {text!r}")


def tuned(family: str) -> str:
    return f"tuned:family={family}"


def kinds_in(methods: pd.DataFrame) -> dict[str, str]:
    """From a run's `methods` table, each method's kind."""
    return dict(zip(methods["method"], methods["kind"], strict=True))


def paper_rows(kinds: Mapping[str, str], reducing: Iterable[Mapping[str, Any]]) -> list[str]:
    """The methods that a paper would show: candidates, then baselines, then combiners.

    Spellings that share an acronym give way to their family as tuned on validation. A combiner's
    variants are shown only if they were asked for, and so is whatever the user has named.

    kinds : each method's kind, by spelling, in the order of the tables.
    reducing : the options of each reduction that the methods are from.
    """
    asked = set(COMBINERS)
    for options in reducing:
        asked |= {*parse_combiners(options["combiner"]), *dict(options.get("name", ()))}
    parts = {spelling: _Parts.of(spelling) for spelling in kinds}
    single = [spelling for spelling in kinds if parts[spelling].family not in COMBINERS]
    uses = Counter((kinds[each], parts[each].acronym) for each in single)
    rows = []
    for each in sorted(single, key=lambda each: kinds[each] == "baseline"):
        alone = uses[kinds[each], parts[each].acronym] == 1
        rows += [tuned(parts[each].family)] * (not alone) + [each] * (alone or each in asked)
    return list(dict.fromkeys([*rows, *(each for each in kinds if each in asked)]))


def standing_for(row: str, spellings: Iterable[str]) -> str | None:
    """Which of a setting's methods fills a row. A family of one has nothing to tune."""
    held = list(spellings)
    if row in held:
        return row
    family = [each for each in held if tuned(_Parts.of(each).family) == row]
    return family[0] if len(family) == 1 else None
