"""An explanation, as text for a terminal and as HTML."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Iterator, Sequence
from html import escape
from importlib import resources
from pathlib import Path

from zymase.api.explain.findings import Finding, Section
from zymase.api.explain.transcript import Step
from zymase.errors import Position
from zymase.ir.core import Block
from zymase.ir.printer import to_text

_WIDTH = 100


def _place(position: Position) -> str:
    return f"{position.cell or os.path.basename(position.file)}:{position.line}"


class Explanation:
    """What the compiler did with a function. Print it, let a notebook show it, or `save` it as a page."""

    def __init__(self, title: str, sections: Sequence[Section], steps: Sequence[Step]) -> None:
        self._title, self._sections, self._steps = title, sections, steps

    def __repr__(self) -> str:
        lines = [self._title]
        for title, findings in self._sections:
            lines += ["", title]
            for position, text in findings:
                indent = " " * (6 if position else 2)
                lines += [f"  {_place(position)}  {position.source}".rstrip()] if position else []
                lines += textwrap.wrap(text, _WIDTH, initial_indent=indent, subsequent_indent=" " * 6)
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return self._article("")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page, which needs no other file. It also has the IR after each pass."""
        head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        head += f'<meta name="color-scheme" content="light dark"><title>{escape(self._title)}</title>'
        body = self._article(f"<h2>The IR after each pass</h2>{''.join(_passes(self._steps))}")
        page = f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>{body}</body></html>\n'
        Path(path).write_text(page, encoding="utf-8", errors="xmlcharrefreplace")

    def _article(self, ending: str) -> str:
        style = resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8")
        parts = (f"<h2>{escape(title)}</h2>{''.join(map(_row, findings))}" for title, findings in self._sections)
        heading = f"<h1>{escape(self._title)}</h1>"
        return f'<style>{style}</style><article class="zymase">{heading}{"".join(parts)}{ending}</article>'


def _row(finding: Finding) -> str:
    position, text = finding
    if not position:
        return f"<p>{escape(text)}</p>"
    place = f'<span class="aside" title="{escape(position.file)}">{escape(_place(position))}</span>'
    return f'<div class="line">{place}<div><code>{escape(position.source)}</code><p>{escape(text)}</p></div></div>'


def _passes(steps: Sequence[Step]) -> Iterator[str]:
    """Show each function as it is first met, and after each pass that changes it."""
    last = ""
    for name, seconds, given, made in steps:
        before, after = ("\n\n".join(to_text(x, with_lines=True) for x in functions) for functions in (given, made))
        if made and (before or after) != last:
            yield _listing("as traced", _count(given or made), before or after)
        if before and after not in ("", before):
            yield _listing(name, f"{_count(made)}, {1000 * seconds:.1f} ms", after)
        elif before:
            outcome = "no change" if made else f"{1000 * seconds:.0f} ms"
            yield f'<span class="aside idle">{escape(name)}: {outcome}</span> '
        last = after or last


def _count(functions: Sequence[Block]) -> str:
    return f"{sum(1 for function in functions for _ in function.walk())} ops"


def _listing(name: str, facts: str, text: str) -> str:
    summary = f'<summary>{escape(name)} <span class="aside">{facts}</span></summary>'
    return f"<details>{summary}<pre>{escape(text)}</pre></details>"
