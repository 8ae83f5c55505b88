"""Reads the record of a compilation, and says what it means for each line of the source."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from zymase.api.explain.transcript import Transcript
from zymase.derive.saving.inventory import KEPT
from zymase.errors import Position
from zymase.ir import ops
from zymase.ir.core import Block, Type
from zymase.ir.remarks import Remark, Topic
from zymase.trace.containers import label_of
from zymase.trace.program import Program
from zymase.trace.structure import Node, Structure

_MOST_NAMES = 6
_LOOP = re.compile(r"\b(for|while)\b|^$|[(\[{]$")  # Also a line that cannot be had, or that opens a comprehension.


class Finding(NamedTuple):
    """What there is to say about a line, or about the whole function."""

    position: Position | None
    text: str


class Section(NamedTuple):
    title: str
    findings: list[Finding]


def sections(
    transcript: Transcript, program: Program, arguments: Mapping[str, Structure], backend: str
) -> list[Section]:
    compiled = [step for step in transcript.steps if step.name in ("native", "xla")]
    engine = compiled[-1].name if compiled else "interpreter"
    made = [program.function, *(function for step in transcript.steps for function in step.made)]
    final = compiled[-1].given[0] if engine == "native" else made[-1]
    found = [
        Section("Engine", [Finding(None, _engine(transcript, engine, backend))]),
        Section("Loops", _by_line(_loops(transcript, final)) or [Finding(None, "There are none.")]),
    ]
    if any(step.name == "transpose" for step in transcript.steps):
        found.append(Section("Saved for the reverse sweep", _saved(transcript)))
    if engine == "native":
        found += _native_sections(transcript, final)
    return [*found, Section("What forces another compilation", _guards(program, arguments))]


def _line(position: Position | None) -> Position | None:
    """Name a line of the user's own, whatever called it."""
    return position and Position(*position.users_own()[:3])


def _by_line(findings: Iterable[Finding]) -> list[Finding]:
    texts: dict[Position | None, dict[str, None]] = defaultdict(dict)
    for position, text in findings:
        texts[_line(position)][text] = None
    return [Finding(line, " ".join(texts[line])) for line in sorted(texts, key=lambda line: line[:2] if line else ())]


def _engine(transcript: Transcript, engine: str, backend: str) -> str:
    reasons = [remark.text for remark in transcript.about(Topic.ENGINE)]
    if backend != "auto":
        return f'{engine}, because backend="{backend}" asks for it.'
    return (
        f"{engine}, because {reasons[-1]}." if reasons else f"{engine}, which is the default for NumPy code on a CPU."
    )


def _is_users_loop(position: Position) -> bool:
    """Tell a loop of the source from one inside a library or a builtin, such as `min`."""
    return position.users_own() is position and bool(_LOOP.search(position.source))


def _loops(transcript: Transcript, final: Block) -> Iterator[Finding]:
    kept = {_line(op.position) for op in final.walk() if op.definition in ops.LOOPS}
    vectorised = {_line(remark.position): remark.text for remark in reversed(transcript.about(Topic.VECTORISED))}
    for remark in transcript.about(Topic.UNROLLED):
        if remark.position and _is_users_loop(remark.position):
            yield Finding(remark.position, f"Unrolled: {remark.text.rstrip('.')}.")
    for line in {_line(remark.position) for remark in transcript.about(Topic.ROLLED)}:
        if line in vectorised:
            yield Finding(line, f"Vectorised: its iterations run side by side {vectorised[line]}".strip() + ".")
        else:
            yield Finding(line, "Stays a loop." if line in kept else "Optimised away.")


# Memory


def _bytes_text(count: int) -> str:
    thousands = min((len(str(count)) - 1) // 3, 4)
    return f"{count / 1000**thousands:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB')[thousands]}"


def _bytes(transcript: Transcript, type: Type) -> int | None:
    size = transcript.size(type.shape)
    return None if size is None else size * type.dtype.itemsize


def _amount(transcript: Transcript, types: Sequence[Type]) -> str:
    sizes = [_bytes(transcript, type) for type in types]
    known = _bytes_text(sum(filter(None, sizes)))
    return known if None not in sizes else f"{known}, and more" if any(sizes) else "an amount that the data decides"


def _arrays_text(transcript: Transcript, types: Sequence[Type]) -> str:
    largest = max(types, key=lambda type: math.inf if (size := _bytes(transcript, type)) is None else size)
    text = f"{largest.dtype}[{', '.join('?' if n is None else str(n) for n in map(transcript.extent, largest.shape))}]"
    return f"{text if len(types) == 1 else f'{len(types)} arrays of up to {text}'}, {_amount(transcript, types)}"


def _types_by_line(remarks: Iterable[Remark]) -> dict[tuple[Position | None, str], list[Type]]:
    groups: dict[tuple[Position | None, str], list[Type]] = defaultdict(list)
    for remark in remarks:
        groups[_line(remark.position), remark.text] += filter(None, [remark.type])
    return groups


def _saved(transcript: Transcript) -> list[Finding]:
    saved, checkpointed = (_types_by_line(transcript.about(topic)) for topic in (Topic.SAVED, Topic.CHECKPOINTED))
    if not (saved or checkpointed):
        return [Finding(None, "Nothing but the arguments and a few numbers.")]
    found = [Finding(line, f"{what}: {_arrays_text(transcript, types)}.") for (line, what), types in saved.items()]
    for (line, _), types in checkpointed.items():
        found.append(Finding(line, f"Checkpointed. Each checkpoint holds {_arrays_text(transcript, types)}."))
    parts = [_amount(transcript, [type for types in saved.values() for type in types])] * bool(saved)
    parts += ["checkpoints within the memory budget"] * bool(checkpointed)
    caveat = " Fusion may avoid storing some of what is kept." * any(what == KEPT for _, what in saved)
    return [Finding(None, f"For these arguments: {', and '.join(parts)}.{caveat}"), *_by_line(found)]


def _native_sections(transcript: Transcript, final: Block) -> Iterator[Section]:
    from zymase.llvm import threads
    from zymase.native.kinds import visits_to_python
    from zymase.native.plan.buffers import copies_in_loops
    from zymase.native.plan.storage import on_stack

    shared = _by_line(Finding(remark.position, "") for remark in transcript.about(Topic.THREADED))
    summary = f"The work of these lines is shared among threads, of which there are {threads.wanted_count()}."
    yield Section("Threads", [Finding(None, summary if shared else "Nothing is shared, apart from BLAS."), *shared])
    copies = (
        Finding(op.position, f"Copies {_arrays_text(transcript, [x.type])}.")
        for op, x in copies_in_loops(final)
        if not (on_stack(x.type) or x.made_by(ops.GROWABLE))
    )
    yield Section("Arrays copied inside loops", _by_line(copies) or [Finding(None, "There are none.")])
    slow = visits_to_python(final)
    if calls := _by_line(Finding(op.position, f"Calls {op.attrs.get('callee') or op.definition}.") for op in slow):
        yield Section("Calls back into Python", calls)


# Guards


def _causes(structure: Structure, label: str, fixed: set[str]) -> Iterator[tuple[str, str]]:
    """Yield each leaf's label, and the kind of change in it that needs new code."""
    match structure:
        case Node.CONTAINER, cls, keys, items, _:
            yield label, "other keys, or another length"
            for key, item in zip(keys or getattr(cls, "_fields", range(len(items))), items, strict=True):
                yield from _causes(item, label_of(label, cls, key), fixed)
        case Node.STATIC, _:
            yield label, "any other value"
        case _ if label in fixed:
            yield label, "any other value"
        case Node.ARRAY | Node.VIEW, *_:
            yield label, "another shape, dtype or memory layout"
        case Node.NUMBER, *_:
            yield label, "another type, but not another value"


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMES
    return ", ".join(names) if rest <= 1 else f"{', '.join(names[:_MOST_NAMES])} and {rest} more"


def _guards(program: Program, arguments: Mapping[str, Structure]) -> list[Finding]:
    fixed = {label for label, _ in program.fixed.values()}
    # Functions, modules and the like are guarded too, but a list of them would hide the rest.
    read = {root.name: x for root, x in program.roots if x[0] in (Node.ARRAY, Node.NUMBER)}
    labels: dict[str, list[str]] = defaultdict(list)
    for name, structure in (read | dict(arguments)).items():
        for label, cause in _causes(structure, name, fixed):
            labels[cause].append(label if name in arguments else f"{label} (read from outside)")
    found = [Finding(None, f"{_listed(names)}: {cause}.") for cause, names in labels.items()]
    return found or [Finding(None, "The function has no arguments.")]
