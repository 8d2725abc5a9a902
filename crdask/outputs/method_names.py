"""Methods as papers know them: the field's names, and which methods earn a row in a table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from crdask.combine.registry import COMBINERS, parse_combiners
from crdask.config.aliases import COMBINER_NAMES, folded, plain_spelling
from crdask.errors import InputError, unknown
from crdask.methods.registry import METHODS
from crdask.methods.spelling import expand
from crdask.model.view_fitting import method_and_view
from crdask.phrases import listing

if TYPE_CHECKING:
    import pandas as pd

Pairs = Iterable[tuple[str, str]]  # each a spelling and the user's name for it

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
        return COMBINER_NAMES.get(self.family, self.family.rpartition(":")[2])

    def is_variant_of(self, other: "_Spelling") -> bool:
        """Return whether this method has the name and the options of `other`, and perhaps more."""
        return self.acronym == other.acronym and other.options.items() <= self.options.items()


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


def names_in_words(spellings: Iterable[str], given: Pairs = ()) -> str:
    """Return the sentence that says what the results call the candidates among `spellings`.

    `given` holds the user's own names, as for `names_of`.
    """
    pairs = [
        f"{name} for {spelling}"
        for spelling, name in names_of(spellings, given).items()
        if _Spelling.of(spelling).family not in COMBINERS
    ]
    return f"Names in the results: {listing(pairs, separator='; ')}."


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


def find_method(text: str, spellings: Iterable[str], given: Pairs = ()) -> str | None:
    """Return the one of `spellings` that `text` names, or None if it names none or several.

    Parameters
    ----------
    text
        A spelling, a name that the user has `given`, or the field's name, with as many of the
        method's options as set it apart.
    spellings
        The methods to choose from.
    given
        Pairs of a spelling and the user's name for it.
    """
    matches = _matches(text, list(dict.fromkeys(spellings)), dict(given))
    return matches[0] if len(matches) == 1 else None


def method_named(text: str, spellings: Iterable[str], given: Pairs = (), where: str = "") -> str:
    """Return what `find_method` finds, or raise an `InputError` that says why it finds none.

    Parameters
    ----------
    text, spellings, given
        As for `find_method`.
    where
        The start of the error's message, such as the flag.
    """
    methods = list(dict.fromkeys(spellings))
    matches = _matches(text, methods, dict(given))
    if not matches:
        raise InputError(f"{where}{unknown('method', text, methods)}")
    if len(matches) > 1:
        raise InputError(f"{where}{text!r} names several methods; choose from {'; '.join(matches)}")
    return matches[0]


def _matches(text: str, spellings: Sequence[str], given: Mapping[str, str]) -> list[str]:
    """Return the spellings that `text` may mean, by the most literal reading that finds any."""
    if text in spellings:
        return [text]
    for names in (given, names_of(spellings)):
        for reading in (str, folded):
            named = [each for each in spellings if reading(names.get(each, "")) == reading(text)]
            if text and named:
                return named
    plain = plain_spelling(text)
    if plain in spellings:
        return [plain]
    if plain == text:  # a spelling means its defaults, and never a method with other options
        return []
    wanted = _Spelling.of(plain)
    matches = [each for each in spellings if _Spelling.of(each).is_variant_of(wanted)]
    if len(matches) > 1 and tuned(wanted.family) in spellings:
        matches.insert(0, tuned(wanted.family))
    return matches


def checked_names(
    given: Pairs, spellings: Iterable[str], earlier: Pairs = ()
) -> tuple[tuple[str, str], ...]:
    """Return the `given` names, each beside the one of `spellings` that it is for.

    Parameters
    ----------
    given
        Pairs of a method, called as `find_method` takes it, and the user's name for it.
    spellings
        The methods that may be named.
    earlier
        The user's earlier names, by which the methods may be called too.

    Raises
    ------
    InputError
        If a name is blank, is for none of the methods, or is used twice.
    """
    methods, earlier = list(spellings), list(earlier)
    names: dict[str, str] = {}
    for method, text in given:
        spelling = method_named(method, methods, earlier, "--name: ")
        if not text.strip() or not text.isprintable():
            raise InputError(f"--name: {text!r} is blank or has a control character")
        if names.setdefault(spelling, text) != text:
            raise InputError(f"--name: {spelling} is named both {names[spelling]!r} and {text!r}")
        namesakes = [other for other in names if names[other] == text]
        if len(namesakes) > 1:
            raise InputError(f"--name: {' and '.join(namesakes)} are both named {text!r}")
    return tuple(names.items())


def tuned(family: str) -> str:
    """Return the spelling of the combiner that takes the best-validating method of `family`."""
    return f"tuned:family={family}"


def family_of(spelling: str) -> str:
    """Return the name of the method in a `spelling`, or of the family that it tunes."""
    method = _Spelling.of(spelling)
    return method.options.get("family", "tuned") if method.family == "tuned" else method.family


def tuned_families(spellings: Iterable[str]) -> list[str]:
    """Return the `tuned` spelling of each family of candidates among `spellings`."""
    families = dict.fromkeys(_Spelling.of(spelling).family for spelling in spellings)
    return [tuned(family) for family in families if family not in COMBINERS]


def kinds_in(methods: "pd.DataFrame") -> dict[str, str]:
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
