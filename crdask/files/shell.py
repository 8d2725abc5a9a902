"""Quoting the words of a command that a message asks the user to type."""

import re
import shlex
import sys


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
