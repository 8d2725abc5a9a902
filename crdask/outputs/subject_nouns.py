"""What to call the subjects in a sentence: mice or patients if a column says so, else subjects.

A plural is looked up and never formed by rule, since a column's name may be in any language.
"""

import re
from dataclasses import dataclass

_IRREGULAR = {
    "batch": "batches",
    "child": "children",
    "family": "families",
    "fish": "fish",
    "mouse": "mice",
    "person": "people",
    "sheep": "sheep",
}
_REGULAR = (
    *("animal", "author", "bird", "cow", "customer", "device", "dog", "donor", "farm", "field"),
    *("hospital", "individual", "machine", "participant", "patient", "pig", "plant", "plot"),
    *("rat", "recording", "session", "site", "speaker", "specimen", "student", "subject", "tree"),
    *("user", "volunteer", "writer"),
)
_PLURALS = {noun: f"{noun}s" for noun in _REGULAR} | _IRREGULAR
_ID_ENDING = re.compile(r"[\s_.-]*(id|no|nr|num|number|name|code)\.?$")


@dataclass(frozen=True)
class Noun:
    """A noun in the `singular` and in the `plural`."""

    singular: str
    plural: str

    def counted(self, count: int) -> str:
        """Return `count` followed by the noun in the right number, as in "72 mice"."""
        return f"{count:,} {self.singular if count == 1 else self.plural}"


SUBJECT = Noun("subject", "subjects")


def subject_noun(column: str | None) -> Noun:
    """Return the noun for the subjects that a `column` such as "MouseID" names, or SUBJECT."""
    name = (column or "").strip().lower()
    for noun in (name, _ID_ENDING.sub("", name)):
        if noun in _PLURALS:
            return Noun(noun, _PLURALS[noun])
    return SUBJECT
