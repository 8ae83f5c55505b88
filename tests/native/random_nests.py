"""Random programs of views, joins, reductions and writes, for an engine whose thresholds are lowered at random.

Each argument ends at a page that cannot be touched, or starts after one, so that a stray lane ends the process.
`python -m tests.native.random_nests FIRST COUNT` runs a long sweep.
"""

import contextlib
import copy
import ctypes
import math
import mmap
import os
import random
import sys

import numpy as np
import pytest

import zymase as zy
from tests.fuzz.checks import load
from tests.support import wave
from zymase.llvm import host, threads
from zymase.llvm.writer import i64
from zymase.native.code import kernels, nests
from zymase.native.lower import overlays, products, tiling
from zymase.native.parallel import cuts
from zymase.native.plan import access, layouts

SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 24, 33]
TRIPS = 13  # The counter `i` stays below this, and so does the length `(i + 1)`.
RUNNING = "(i + 1)"

LOWERED = [
    {(cuts, "_LEAST_WORK_OF_A_TASK"): 1, (cuts, "_WORK_TO_PAY_FOR_A_PARTIAL"): 0},
    {(tiling, "_LARGE_BYTES"): 512, (tiling, "_TILE_BYTES"): 700},
    {(layouts, "_LEAST_SAVING"): -1, (layouts, "_LEAST_SHARE_SAVED"): -0.5, (layouts, "_SHORT"): 2},
    {(overlays, "_LEAST_SIZE"): 2, (overlays, "_LEAST_COVERAGE"): 0.05},
    {(products, "_LEAST_BLAS_WORK"): 1, (products, "_LEAST_BLAS_MATRIX"): 1, (products, "_SHORT"): 1},
    {(kernels, "_LARGEST_WALKED_BY_COLUMNS"): 0, (kernels, "_LEAST_OUTLINED"): 1},
    {(kernels, "_LONGEST_NARROW_SUM"): 2, (kernels, "_LONGEST_NARROW_SUM_IN_MEMORY"): 2},
    {(access, "_LEAST_WIDE"): 1, (access, "MOST_LINES_KEPT"): 4, (nests, "_STRIP"): 6},
]


class Author:
    """Writes expressions of a wanted shape. An extent is a number, or `RUNNING` inside a loop."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.dtype = np.dtype(self.pick("ddddffDFbhilB"))
        self.in_loop = False
        self.shapes = {"a": (self.pick([35, 40, 67]), self.pick([34, 48, 51])), "b": (self.pick([70, 531, 1030]),)}
        self.shapes["c"] = tuple(self.random.sample([self.pick([3, 5]), 17, 34], 3))

    def extent(self):
        return RUNNING if self.in_loop and self.random.random() < 0.3 else self.pick(SIZES)

    def span(self, size, room):
        most = TRIPS if size == RUNNING else size
        step = self.pick([s for s in (1, 1, 1, 1, 2, 3, 5) if (most - 1) * s < room])
        slack = room - (most - 1) * step - 1
        start = self.pick([0, slack, self.random.randint(0, slack)])
        start = f"i + {min(start, slack - TRIPS)}" if self.in_loop and slack > TRIPS and self.pick([0, 1]) else start
        return f"{start} : {start} + {size} * {step} : {step}"

    def position(self, room):
        return self.pick([0, room - 1, *["i"] * (self.in_loop and room > TRIPS)])

    def view(self, shape):
        """Return a view of an argument, or None if none is found that is large enough."""
        for _ in range(20):
            name, whole = self.pick(list(self.shapes.items()))
            if len(whole) < len(shape):
                continue
            axes = self.random.sample(range(len(whole)), len(shape))
            axes = sorted(axes) if self.random.random() < 0.6 else axes
            sizes = dict(zip(axes, shape, strict=True))
            if all((TRIPS if n == RUNNING else n) <= whole[k] for k, n in sizes.items()):
                spans = (self.span(sizes[k], n) if k in sizes else self.position(n) for k, n in enumerate(whole))
                text = f"{name}[{', '.join(map(str, spans))}]"
                return text if axes == sorted(axes) else f"{text}.transpose({[sorted(axes).index(k) for k in axes]})"
        return None

    def leaf(self, shape):
        counted = f"np.arange({' * '.join(map(str, shape)) or 1}).reshape({_spelt(shape)})"
        return self.view(shape) or f"b[{counted} * 7 % 70]"

    def value(self, shape, depth=2):
        if not depth or not shape:
            return self.leaf(shape)

        def of(*extents):
            return self.value(extents, self.pick([depth - 1, depth - 1, 0]))

        def along(item):
            return f"[{', '.join([':'] * k + [item])}]"

        k = self.random.randrange(len(shape))
        before, n, after, other = shape[:k], shape[k], shape[k + 1 :], self.extent()
        place, is_float = self.random.randint(0, len(shape)), self.dtype.kind in "fc"
        forms = [
            lambda: f"({of(*shape)} {self.pick('+-*')} {of(*shape)})",
            lambda: f"({of(*shape)} {self.pick('+-*')} {of(*before, 1, *after)})",
            lambda: f"np.where(np.arange({n})[:{', None' * len(after)}] % 3 > 0, {of(*shape)}, {of(*shape)})",
            lambda: f"np.roll({of(*shape)}, {self.pick([1, -1, 2, 9])}, {k})",
            lambda: f"{of(*shape)}{along('::-1')}",
            lambda: f"{of(*shape[::-1])}.T",
            lambda: f"{of(*before, 9, *after)}{along(f'np.arange({n}) * 5 % 9')}",
            lambda: f"np.tanh({of(*shape)} / 4)" if is_float else f"({of(*shape)} // ({of(*shape)} | 2))",
        ]
        if len(shape) < 3:
            fold = self.pick(["sum({}, dtype=a.dtype)", *["max({})"] * (self.dtype.kind != "c")]).format(place)
            forms += [lambda: f"({of(*shape[:place], other, *shape[place:])}{' / 8' * is_float}).{fold}"] * 2
            right = (other, *shape[1:])
            forms += [lambda: f"({of(shape[0], other)} @ {of(*right)}{' / 8' * is_float})"]
            forms += [lambda: f"({of(other)} @ {of(other, n)}{' / 8' * is_float})"] * (len(shape) == 1)
        if n != RUNNING:
            first = self.random.randint(0, n)
            parts = (*before, first, *after), (*before, n - first, *after)
            forms += [lambda: f"np.concatenate([{of(*parts[0])}, {of(*parts[1])}], {k})"] * 2 * (0 < first < n)
            forms += [lambda: f"{of(*before, 2 * n + 1, *after)}{along(self.span(n, 2 * n + 1))}"] * (n < 20)
        if RUNNING not in shape:
            forms += [
                lambda: f"{of(math.prod(shape))}.reshape({shape})",
                lambda: f"{of(*shape[::-1])}.reshape({shape})",
            ]
        return self.pick(forms)()

    def statement(self):
        while True:
            name, whole = self.pick(list(self.shapes.items()))
            large = tuple(max(n - self.pick([0, 1, 2]), 1) for n in whole)
            shape = self.pick([large, *[tuple(self.extent() for _ in range(self.pick([1, 2, 2, 3])))] * 2])
            if target := self.view(shape):
                break
        half = " / 2" * (self.dtype.kind in "fc")
        return self.pick(
            [
                lambda: f"{target}[...] = {self.value(shape)}{half}",
                lambda: f"{target}[...] += {self.value(shape)}{half}{half}",
                lambda: f"{name} = np.ascontiguousarray({self.value(whole)}{half}).copy()",
                lambda: f"total = total + {self.value(shape, 3)}.sum(dtype=a.dtype)",
            ]
        )()

    def source(self):
        lines = []
        for _ in range(self.pick([1, 2, 3])):
            self.in_loop = self.random.random() < 0.4
            lines += [f"for i in range({self.pick([TRIPS, f'min(n, {TRIPS})', 'n'])}):"] * self.in_loop
            lines += ["    " * self.in_loop + self.statement() for _ in range(self.pick([1, 2]))]
        body = "\n    ".join(["total = a[0, 0]", *lines, "return a, b, c, total"])
        return f"import numpy as np\n\ndef program(a, b, c, n):\n    {body}\n"

    def arguments(self):
        def array(shape):
            x = wave(*shape) + 0.3j * wave(*shape, phase=1) * (self.dtype.kind == "c")
            return (x if self.dtype.kind == "c" else x.real if self.dtype.kind == "f" else 50 + 49 * x.real).astype(
                self.dtype
            )

        return [array(shape) for shape in self.shapes.values()]


def _spelt(shape):
    return f"({''.join(f'{n}, ' for n in shape)})"


def fenced(x, at_the_end):
    """Copy an array to memory between two pages that cannot be touched."""
    page = mmap.PAGESIZE
    room = -(-x.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, page + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), 0) == 0
    inside = memory[page + (room - x.nbytes) * at_the_end :][: x.nbytes].view(x.dtype).reshape(x.shape)
    inside[...] = x
    return inside


def run_tasks_backwards(monkeypatch):
    """On a busy machine the caller runs every task, in order, which would hide a dependence between them."""
    tasks = threads.tasks

    @contextlib.contextmanager
    def last_first(writer, count, *args, **options):
        with tasks(writer, count, *args, **options) as number:
            yield writer.binary("sub", i64(writer.add(count, -1)), number)

    monkeypatch.setattr(threads, "tasks", last_first)


def _assert_close(got, want):
    for ours, theirs in zip(got, want, strict=True):
        rounding = {"f": 2e-3, "d": 1e-9}.get(theirs.dtype.char.lower(), 0)
        np.testing.assert_allclose(ours, theirs, 0, rounding * max(np.max(abs(theirs)), 1), strict=True)


def check(seed):
    author = Author(seed)
    source = author.source()
    program, arrays = load(source).program, author.arguments()

    def loss(*args):
        *results, total = program(*args)
        return total + sum(np.sum(x * wave(*x.shape, phase=2)) for x in results)

    with pytest.MonkeyPatch.context() as monkeypatch, np.errstate(all="ignore"):
        for (module, name), value in (x for group in LOWERED if author.pick([0, 1]) for x in group.items()):
            monkeypatch.setattr(module, name, value)
        width = min(author.pick([16, 32, 64, 64]), host.vector_bytes())
        monkeypatch.setattr(host, "vector_bytes", lambda: width)
        run_tasks_backwards(monkeypatch)
        compiled = zy.jit(program, backend="native")
        for at_the_end, trips in ((True, TRIPS), (False, 2)):
            ours, theirs = [fenced(x, at_the_end) for x in arrays], copy.deepcopy(arrays)
            _assert_close([*compiled(*ours, trips), *ours], [*program(*theirs, trips), *theirs])
        if author.dtype == np.float64 and ".max(" not in source:
            native, oracle = (zy.grad(loss, (0, 1, 2), backend=backend) for backend in ("native", "interpreter"))
            _assert_close(native(*(fenced(x, True) for x in arrays), TRIPS), oracle(*arrays, TRIPS))


if __name__ == "__main__":
    os.environ |= {"ZYMASE_VERIFY": "1", "ZYMASE_CACHE_MB": "0"}
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        print("seed", seed, flush=True)
        check(seed)
