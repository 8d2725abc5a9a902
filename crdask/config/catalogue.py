"""The built-in methods, views and combiners with their options, as their docstrings describe them.

`crdask list` prints this catalogue, and the manual's reference page is made from it.
"""

import inspect
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import BaseModel

from crdask.combine.registry import COMBINERS
from crdask.methods.registry import METHODS
from crdask.views.registry import VIEWS

_ATTRIBUTES = "\n\nAttributes\n----------\n"


@dataclass(frozen=True)
class Option:
    """One option of a method, a view or a combiner.

    Attributes
    ----------
    spelling
        The option's key, followed by "=" and its default if it has one.
    description
        What the option does.
    is_shared
        Whether most entries of the category have the option, from a common base class.
    """

    spelling: str
    description: str
    is_shared: bool


@dataclass(frozen=True)
class Entry:
    """A method, a view or a combiner.

    Attributes
    ----------
    name
        What users type to ask for it.
    summary, details
        The first line of its docstring, and the paragraphs that follow that line.
    options
        Its own options, and then those that it shares.
    """

    name: str
    summary: str
    details: str
    options: tuple[Option, ...]

    @property
    def spelling(self) -> str:
        """The name with the defaults of its own options, as in `ridge:eps=0.001`."""
        own = [option.spelling for option in self.options if not option.is_shared]
        defaults = ",".join(spelling for spelling in own if "=" in spelling)
        return f"{self.name}:{defaults}" if defaults else self.name


@dataclass(frozen=True)
class Category:
    """The entries that one flag takes, with a sentence that introduces them."""

    introduction: str
    entries: tuple[Entry, ...]


def catalogue() -> dict[str, Category]:
    """Return the categories "methods", "views" and "combiners"."""
    return {
        "methods": _category(
            "A method scores a query z against each class, and --candidate or --baseline names it. "
            "The columns ψⱼ of Ψ are the training samples, or atoms, and Ψᵢ holds those of class "
            "i. The code s is the query's coefficients.",
            METHODS,
        ),
        "views": _category("A view turns samples into features, and --view names it.", VIEWS),
        "combiners": _category(
            "A combiner blends the methods' scores, and --combiner names it.", COMBINERS
        ),
    }


def _category(introduction: str, classes: Mapping[str, type[BaseModel]]) -> Category:
    n_heirs = Counter(base for cls in classes.values() for base in cls.__mro__)
    common_bases = {base for base, count in n_heirs.items() if count > len(classes) / 2}
    entries = [_entry(name, cls, common_bases) for name, cls in classes.items()]
    return Category(introduction, tuple(entries))


def _entry(name: str, cls: type[BaseModel], common_bases: set[type]) -> Entry:
    prose = _docstring(cls).partition(_ATTRIBUTES)[0]
    summary, _, details = prose.partition("\n")
    options = [_option(cls, field, common_bases) for field in cls.model_fields]
    options.sort(key=lambda option: option.is_shared)
    return Entry(name, summary, details.strip(), tuple(options))


def _option(cls: type[BaseModel], field: str, common_bases: set[type]) -> Option:
    """Describe a `field` of `cls` by the nearest class whose docstring lists it as an attribute."""
    info = cls.model_fields[field]
    spelling = info.alias or field
    if isinstance(info.default, bool):
        spelling += f"={str(info.default).lower()}"
    elif isinstance(info.default, float):
        spelling += f"={info.default:g}"
    elif info.default is not None:
        spelling += f"={info.default}"
    for owner in (base for base in cls.__mro__ if issubclass(base, BaseModel)):
        attributes = _docstring(owner).partition(_ATTRIBUTES)[2]
        if match := re.search(rf"^{field}\n((?: .*\n?)+)", attributes, re.MULTILINE):
            is_shared = owner in common_bases and info.default == owner.model_fields[field].default
            return Option(spelling, " ".join(match[1].split()), is_shared)
    return Option(spelling, "", is_shared=False)


def _docstring(cls: type) -> str:
    return inspect.cleandoc(cls.__doc__ or "")
