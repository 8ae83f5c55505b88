"""Looks for the text that was typed at a prompt, for code whose source `linecache` does not have."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator

# A statement starts at the margin, and takes the indented lines and the closing brackets that follow.
_STATEMENT = re.compile(r"^\S.*\n(?:(?:[ \t)\]}].*)?\n)*", re.MULTILINE)
_TIMED = re.compile(r"%%time.*\n((?s:.*))|%time(?:it)? +(.*)")


def texts_for(file: str) -> Iterator[str]:
    """Yield texts, the latest first, one of which may be the source of code that was compiled as `file`."""
    if file == "<stdin>":
        yield _redirected_input()
        yield from reversed(_STATEMENT.findall(_line_history()))
    elif file.startswith(("<timed ", "<magic-timeit>")) and (ipython := sys.modules.get("IPython")):
        cells = getattr(getattr(ipython.get_ipython(), "history_manager", None), "input_hist_raw", ())
        yield from (cell or line for text in reversed(cells) for cell, line in _TIMED.findall(text))


def _redirected_input() -> str:
    """Read a file that stands for the standard input again. A pipe or a terminal cannot be."""
    try:
        return os.pread(0, os.fstat(0).st_size, 0).decode()
    except (OSError, AttributeError, UnicodeDecodeError):
        return ""


def _line_history() -> str:
    if (readline := sys.modules.get("readline")) is None:
        return ""
    return "".join(f"{readline.get_history_item(k + 1)}\n" for k in range(readline.get_current_history_length()))
