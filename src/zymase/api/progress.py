"""Shows on a terminal that a long compilation is getting on."""

from __future__ import annotations

import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TextIO

from zymase.ir import remarks

PATIENCE = 2.0
_TICK = 0.25

_STAGES = {
    "jvp": "differentiating",
    "transpose": "differentiating",
    "vmap": "batching",
    "native": "writing machine code",
    "xla compiler": "running XLA's compiler",
}


class _Progress(remarks.Listener):
    def __init__(self, name: str, terminal: TextIO) -> None:
        self._name, self._terminal, self._stages = name, terminal, ["tracing"]
        self.done = threading.Event()

    def pass_starts(self, name: str, args: Sequence[object]) -> None:
        self._stages.append(_STAGES.get(name, "optimising"))

    def pass_ends(self, name: str, result: object) -> None:
        self._stages.pop()

    def show(self) -> None:
        start, line = time.monotonic(), ""
        self.done.wait(PATIENCE)
        with contextlib.suppress(OSError, ValueError):  # The terminal may be closed meanwhile.
            while not self.done.is_set():
                text = f"zymase: compiling {self._name}, {time.monotonic() - start:.0f} s: {self._stages[-1]}"
                line = text.ljust(len(line))[: shutil.get_terminal_size().columns - 1]
                print(f"\r{line}", end="", file=self._terminal, flush=True)
                self.done.wait(_TICK)
            if line:
                print(f"\r{' ' * len(line)}\r", end="", file=self._terminal, flush=True)


def _is_terminal(stream: TextIO | None) -> bool:
    try:
        return bool(stream and stream.isatty())
    except (AttributeError, OSError, ValueError):
        return False


@contextlib.contextmanager
def shown(name: str) -> Iterator[None]:
    """Keep one line of standard error up to date, once this has taken longer than `PATIENCE`, and clear it after."""
    if not _is_terminal(sys.stderr) or any(isinstance(listener, _Progress) for listener in remarks.listeners()):
        yield
        return
    progress = _Progress(name, sys.stderr)
    thread = threading.Thread(target=progress.show, name="zymase progress", daemon=True)
    thread.start()
    try:
        with remarks.listening(progress):
            yield
    finally:
        progress.done.set()
        thread.join()
