"""Quoting the words of a command that a message asks the user to type."""

import re
import shlex
import sys
from collections.abc import Iterable, Mapping


def quoted(word: str, platform: str = sys.platform) -> str:
    """Return `word` as one argument for the shell of `platform`.

    The command prompt of Windows takes single quotes for part of the word, so double quotes are
    used there, and a path's backslashes need none.
    """
    if platform != "win32":
        return shlex.quote(word)
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    # Backslashes are doubled only before a quote, which includes the closing one.
    doubled = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word)
    return '"' + doubled.replace('"', '""') + '"'


def command_line(job: str, words: Iterable[str]) -> str:
    """Return the command that runs a `job`, such as "update", with these `words` after it."""
    return " ".join(["crdask", job, *map(quoted, words)])


def flag_words(options: Mapping[str, object]) -> list[str]:
    """Return the words that give a command these `options`. A list or a tuple repeats its flag."""
    words = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
            continue
        for each in value if isinstance(value, list | tuple) else [value]:
            words += [f"--{flag}", *map(str, each if isinstance(each, list | tuple) else [each])]
    return words
