"""The one rule by which a label in a file, or a name in an option, is matched to a class."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from crdask.arrays import Bools, Texts
from crdask.data.spelling import canonical_label, label_text, loose_key
from crdask.errors import InputError, unknown

_OTHER_TRUTH_SPELLING = {"0": "False", "1": "True", "False": "0", "True": "1"}


class ClassIndex:
    """The names of some classes, which can be looked up however they are typed.

    A label names the class that the first of these steps finds:

    1. the class of exactly that name;
    2. the class of the same value, as `1` is for `1.0` and `+1`;
    3. the class that differs only in case, spacing, width or a final stop, as `oak` does from
       `OAK`.

    A step that finds several classes never chooses among them.

    Attributes
    ----------
    names
        The names of the classes, in the order in which they were given.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(dict.fromkeys(names))
        self._exact = frozenset(self.names)
        self._by_value: dict[str, list[str]] = defaultdict(list)
        self._by_loose_key: dict[str, list[str]] = defaultdict(list)
        for name in self.names:
            text = label_text(name)
            self._by_value[canonical_label(text)].append(name)
            self._by_loose_key[loose_key(text)].append(name)

    def match(self, label: object) -> str | None:
        """Return the class that `label` names, or None if it names none or is ambiguous."""
        name = self.match_value(label)
        return _only(self.similar(label)) if name is None else name

    def match_value(self, label: object) -> str | None:
        """Return the class that `label` names by steps 1 and 2 alone, or None.

        This is for samples that are added to a model, where `Oak` beside `oak` may be a new class.
        """
        text = label_text(label)
        value = canonical_label(text)
        for name in (str(label), text, value):
            if name in self._exact:
                return name
        return _only(self._by_value.get(value, []))

    def similar(self, label: object) -> list[str]:
        """Return every class that differs from `label` at most in how it is typed."""
        return list(self._by_loose_key.get(loose_key(label_text(label)), []))

    def require(self, typed: object, what: str = "class") -> str:
        """Return the class that an option names.

        An option can only mean a class, so here 1 and 0 may also stand for True and False, and the
        reverse. In a file they may not: a column of 0s and 1s is no sign of those classes.

        Parameters
        ----------
        typed
            The option's value.
        what
            What an error calls the value, such as "--positive class".

        Raises
        ------
        InputError
            If the value names no class, or could name several.
        """
        if (name := self.match(typed)) is not None:
            return name
        text = label_text(typed)
        if similar := self.similar(typed):
            choices = " or ".join(map(repr, similar))
            raise InputError(f"the {what} {text!r} could be {choices}; type one of them exactly")
        other = _OTHER_TRUTH_SPELLING.get(canonical_label(text))
        if other is not None and other in self._exact:
            return other
        raise unknown(what, text, self.names)

    def respell(self, labels: Texts) -> Texts:
        """Return `labels` with each as its class spells it, or in canonical form if it has none."""
        distinct, codes = np.unique(labels, return_inverse=True)
        names = []
        for label in distinct.tolist():
            name = self.match(label)
            names.append(canonical_label(label) if name is None else name)
        return np.array(names, np.str_)[codes]

    def recognizes(self, labels: Texts) -> Bools:
        """Return whether each distinct one of `labels`, other than "", names a class."""
        distinct = np.unique(labels[labels != ""]).tolist()
        return np.array([self.match(label) is not None for label in distinct], dtype=bool)


def _only(names: list[str]) -> str | None:
    """Return the one name in `names`, or None if there are none or several."""
    return names[0] if len(names) == 1 else None
