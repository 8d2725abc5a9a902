"""What the names of columns, variables and folders conventionally mean, and how to print them."""

import re
from collections.abc import Iterable
from typing import Literal

Part = Literal["train", "validation", "test"]

_PART_WORDS: dict[Part, str] = {
    "train": "training|train|trn|tr",
    "validation": "validation|valid|val|dev",
    "test": "testing|test|tst|te|tt|ts",
}
_LABEL = "labels?|lbls?|class(es)?|targets?|gnd|gt|groundtruth"
_POSITIONS = "idx|inds?|index(es)?|indices|mask"
_GLUED = f"x|y|new|data|dat|set|fea|features?|images?|samples?|{_LABEL}|{_POSITIONS}"
_SUBJECT = "subj(ect)?|patient|participant|volunteer|person|donor|speaker|animal|mouse|individual"
_COUNTED = f"sample|record|row|case|specimen|serial|image|obs|{_SUBJECT}"


def words(name: str) -> list[str]:
    """`NewTrain_DAT` is new, train, dat."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_part(name: str) -> tuple[Part | None, str]:
    """The part that a name speaks of, and the rest of it: `testlabels` is test, labels."""
    found = words(name)
    for part, spellings in _PART_WORDS.items():
        pattern = f"(?P<before>{_GLUED})?(?:{spellings})(?P<after>{_GLUED})?"
        for at, word in enumerate(found):
            if match := re.fullmatch(pattern, word):
                rest = [*found[:at], match["before"], match["after"], *found[at + 1 :]]
                return part, " ".join(filter(None, rest))
    return None, " ".join(found)


def part_named(name: str) -> Part | None:
    """The part that a folder, a sheet or a cell stands for, if it says nothing else."""
    part, rest = split_part(name)
    return part if rest in ("", "set", "data", "images") else None


def is_label(name: str) -> bool:
    return bool(re.fullmatch(f"(true|class)?({_LABEL})|y", "".join(words(name))))


def mentions_label(name: str) -> bool:
    return any(re.fullmatch(f"{_LABEL}|y", word) for word in words(name))


def mentions_positions(name: str) -> bool:
    return any(re.fullmatch(_POSITIONS, word) for word in words(name))


def is_id(name: str) -> bool:
    """Whether this may be an identifier's name, though `NO` and `Id` are also measurements."""
    found = words(name)
    whole = (
        r"|unnamed\d+|index(level\d+)?|level\d|idx|no|nr|uu?id|(file)?(name|path)s?|files?|rownames"
        rf"|({_COUNTED})(code)?(s|id|no|nr|num|number|index|name)?"
    )
    return bool(re.fullmatch(whole, "".join(found))) or bool({"id", "ids"} & set(found))


def is_only_id(name: str, *, fractional: bool = False) -> bool:
    """Whether no measurement is called so, as one with fractions may be called `pipe ID`."""
    whole = rf"subject|patient|participant|({_COUNTED}) ?(code|id|no|nr|num|name).*"
    whole += "" if fractional else "|.+ ids?|id ref"
    return is_id(name) and bool(re.fullmatch(whole, " ".join(words(name))))


def is_subject(name: str) -> bool:
    return bool(re.fullmatch(f"({_SUBJECT})(s| ?ids?)?|groups", " ".join(words(name))))


def listing(names: Iterable[str], most: int = 6) -> str:
    """The first few names, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def by(shape: tuple[int, ...]) -> str:
    """A shape as people write it: 112x92."""
    return "x".join(map(str, shape)) or "1"
