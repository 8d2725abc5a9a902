"""The conventional meanings of the names of columns, variables and folders."""

import re
from typing import Literal

Part = Literal["train", "validation", "test"]

_PART_WORDS: dict[Part, str] = {
    "train": "training|train|trn|tr",
    "validation": "validation|valid|val|dev",
    "test": "testing|test|tst|te|tt|ts",
}
_LABEL = "labels?|lbls?|class(es)?|targets?|gnd|gt|groundtruth"
_POSITIONS = "idx|inds?|index(es)?|indices|mask"
# The words that may be joined to a part's name with no separator, as in `xtrain`.
_JOINED_WORDS = f"x|y|new|data|dat|set|fea|features?|images?|samples?|{_LABEL}|{_POSITIONS}"
_SUBJECT = "subj(ect)?|patient|participant|volunteer|person|donor|speaker|animal|mouse|individual"
_SAMPLE_NOUNS = f"sample|record|row|case|specimen|serial|image|obs|{_SUBJECT}"


def words(name: str) -> list[str]:
    """Split `name` into lower-case words: `NewTrain_DAT` gives new, train and dat."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_part(name: str) -> tuple[Part | None, str]:
    """Return the part of a data set that `name` mentions, if any, and the rest of the name.

    For example, `testlabels` gives ("test", "labels").
    """
    name_words = words(name)
    for part, spellings in _PART_WORDS.items():
        pattern = f"(?P<before>{_JOINED_WORDS})?(?:{spellings})(?P<after>{_JOINED_WORDS})?"
        for i, word in enumerate(name_words):
            if match := re.fullmatch(pattern, word):
                rest = [*name_words[:i], match["before"], match["after"], *name_words[i + 1 :]]
                return part, " ".join(filter(None, rest))
    return None, " ".join(name_words)


def part_named(name: str) -> Part | None:
    """Return the part that the `name` of a folder, sheet or cell means, if it says nothing else."""
    part, rest = split_part(name)
    return part if rest in ("", "set", "data", "images") else None


def is_label(name: str) -> bool:
    """Return whether `name` as a whole is a usual name for labels, such as `class` or `y`."""
    return bool(re.fullmatch(f"(true|class)?({_LABEL})|y", "".join(words(name))))


def mentions_label(name: str) -> bool:
    """Return whether any word in `name` is a usual name for labels."""
    return any(re.fullmatch(f"{_LABEL}|y", word) for word in words(name))


def mentions_positions(name: str) -> bool:
    """Return whether any word in `name` suggests indices or a mask, as in `trainIdx`."""
    return any(re.fullmatch(_POSITIONS, word) for word in words(name))


def is_id(name: str) -> bool:
    """Return whether `name` may be that of an ID, although `NO` and `Id` are also measurements."""
    name_words = words(name)
    pattern = (
        r"|unnamed\d+|index(level\d+)?|level\d|idx|no|nr|uu?id|(file)?(name|path)s?|files?|rownames"
        rf"|({_SAMPLE_NOUNS})(code)?(s|id|no|nr|num|number|index|name)?"
    )
    return bool(re.fullmatch(pattern, "".join(name_words))) or bool({"id", "ids"} & set(name_words))


def is_only_id(name: str, *, fractional: bool = False) -> bool:
    """Return whether `name` can only be that of an ID, and never that of a measurement.

    The test is stricter if the values are `fractional`, since `pipe ID` may then be a diameter.
    """
    pattern = rf"subject|patient|participant|({_SAMPLE_NOUNS}) ?(code|id|no|nr|num|name).*"
    if not fractional:
        pattern += "|.+ ids?|id ref"
    return is_id(name) and bool(re.fullmatch(pattern, " ".join(words(name))))


def is_subject(name: str) -> bool:
    """Return whether `name` is a usual name for subjects, such as `patient_id`."""
    return bool(re.fullmatch(f"({_SUBJECT})(s| ?ids?)?|groups", " ".join(words(name))))
