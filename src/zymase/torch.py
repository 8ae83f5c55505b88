"""NumPy code inside PyTorch, as an autograd function.

A call is first made flat: it takes arrays, and gives a list of arrays and the skeleton of its result. Each rule that
PyTorch asks for is another flat function, which is applied in the same way, so the rules nest.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from zymase.api import transforms
from zymase.api.compiled import Compiled
from zymase.api.derivatives.products import ReverseProduct
from zymase.api.options import Backend, Memory, Options
from zymase.errors import ZymaseError
from zymase.ir.core import now
from zymase.trace import containers
from zymase.trace.containers import adopt, map_leaves
from zymase.trace.context import refuse, trace
from zymase.trace.library.draws import has_draws
from zymase.trace.lists import plain
from zymase.trace.program import fingerprint
from zymase.trace.python.calls import Traceable, call
from zymase.trace.subfunction import is_inexact, without_rows
from zymase.trace.values import Traced

__all__ = ["wrap"]

_SAMPLED_ELEMENTS = 4096


def wrap(
    fn: Callable[..., Any],
    *,
    backend: Backend = "auto",
    fast_math: bool = False,
    strong_zero: bool = True,
    memory: Memory = None,
) -> Callable[..., Any]:
    """Return a compiled version of the NumPy function `fn` that takes and returns tensors, and works with autograd.

    `fn` sees each tensor among its arguments as a read-only array, over the same memory if that is on the CPU.
    """
    options = Options(backend, fast_math, strong_zero, memory)
    code = _Code(_Value(fn, options), ReverseProduct(fn, options))

    @functools.wraps(fn, updated=())
    @_outside_dynamo
    def on_tensors(*args: Any, **kwargs: Any) -> Any:
        tensors: list[torch.Tensor] = []
        given = [_hollowed(x, lambda leaf: isinstance(leaf, torch.Tensor), tensors) for x in (*args, *kwargs.values())]
        job = _Job(code, _Bound(_flat, fn, tuple(given), tuple(kwargs)), tensors)
        results = job.apply(tensors)
        return _refilled(job.skeleton, results)

    return on_tensors


def _outside_dynamo(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keep `torch.compile` from tracing into a function. To disable it at once would import Dynamo, which is slow."""

    def shielded(*args: Any, **kwargs: Any) -> Any:
        run = torch.compiler.disable(function) if torch.compiler.is_compiling() else function  # type: ignore[no-untyped-call]
        return run(*args, **kwargs)

    return shielded


# Trees with places for arrays


class _Place:
    """A position that compiled code takes as a constant, as it would not a plain integer."""

    def __init__(self, number: int) -> None:
        self.number = number


_place = functools.cache(_Place)  # Compiled code tells such objects apart by identity.


def _hollowed(tree: Any, is_wanted: Callable[[Any], bool], found: list[Any]) -> Any:
    """Move the wanted leaves to `found`. A tree that has none is not copied, so changes to it reach the caller."""

    def moved(leaf: Any) -> Any:
        if not is_wanted(leaf):
            return leaf
        found.append(leaf)
        return _place(len(found) - 1)

    return map_leaves(moved, tree) if any(map(is_wanted, containers.leaves(tree))) else tree


def _refilled(tree: Any, items: Sequence[Any]) -> Any:
    if not any(isinstance(leaf, _Place) for leaf in containers.leaves(tree)):
        return tree
    return map_leaves(lambda leaf: items[leaf.number] if isinstance(leaf, _Place) else leaf, tree)


# Flat functions, which run while tracing


class _Bound(Traceable, containers.PlainObject):
    """Like `functools.partial`, for a function that is run as it is, and not interpreted."""

    def __init__(self, function: Callable[..., Any], *held: Any) -> None:
        self.function, self.held = function, held

    def traced(self, /, *args: Any, **_: Any) -> Any:
        return adopt(self.function(*self.held, *args))

    __call__ = traced


def _flat(fn: Callable[..., Any], given: Sequence[Any], keywords: Sequence[str], *arrays: Any) -> Any:
    args, count = [adopt(_refilled(x, arrays)) for x in given], len(given) - len(keywords)
    copies = [node for new, old in zip(args, given, strict=True) if new is not old for node in containers.nodes(new)]
    mark = trace().journal.mark()
    result = call(fn, *args[:count], **dict(zip(keywords, args[count:], strict=True)))
    changed = trace().journal.changes(mark)
    if any(trace().objects.get(id(node)) in changed for node in copies):
        refuse("a wrapped function cannot change an argument that holds tensors; return the new values")
    leaves: list[Any] = []
    skeleton = _hollowed(without_rows(plain(result)), lambda leaf: isinstance(leaf, Traced) or is_inexact(leaf), leaves)
    return leaves, skeleton


def _of_some(flat: _Bound, arrays: Sequence[Any], active: Sequence[bool], *some: Any) -> Any:
    moving = iter(some)
    return flat(*(next(moving) if flag else x for x, flag in zip(arrays, active, strict=True)))


def _again(flat: _Bound, *arrays: Any) -> Any:
    """Run a function for a second time, which must do no harm and give the same."""
    mark, before = trace().journal.mark(), now()
    result = flat(*arrays)
    if has_draws(trace().builder.scopes[-1].block) or any(cell.born < before for cell in trace().journal.changes(mark)):
        refuse("this derivative runs the function again, so that must neither draw random numbers nor write outside")
    return result


def _pulled_back(flat: _Bound, active: Sequence[bool], *arrays: Any) -> Any:
    primals, cotangents = arrays[: len(active)], arrays[len(active) :]
    function = _Bound(_of_some, _Bound(_again, flat), primals, active)
    _, pullback = transforms.vjp(function, *itertools.compress(primals, active))
    return list(pullback((list(cotangents), None))), None


def _pushed_forward(flat: _Bound, active: Sequence[bool], *arrays: Any) -> Any:
    primals, tangents = arrays[: len(active)], arrays[len(active) :]
    function = _Bound(_of_some, _Bound(_again, flat), primals, active)
    _, (moved, _) = transforms.jvp(function, tuple(itertools.compress(primals, active)), tangents)
    return [x for x in moved if x is not None], None


def _mapped(flat: _Bound, axes: Sequence[_Place | None], *arrays: Any) -> Any:
    return transforms.vmap(flat, tuple(axis and axis.number for axis in axes), (0, None))(*arrays)


class _Value(Compiled):
    """Takes the function as its first argument, as `ReverseProduct` does."""

    def traced(self, /, *args: Any, **_: Any) -> Any:
        return call(*args)


# The autograd function


@dataclass(frozen=True)
class _Code:
    value: Compiled
    with_pullback: Compiled


def _array(tensor: torch.Tensor) -> Any:
    try:
        array = tensor.numpy(force=True).view()
    except (TypeError, RuntimeError):
        if torch._C._functorch.is_legacy_batchedtensor(tensor):
            raise ZymaseError("vectorize=True and is_grads_batched=True are not supported; use torch.func") from None
        kind = f"{tensor.layout} tensor of {tensor.dtype} on {tensor.device}"
        raise ZymaseError(f"NumPy has no array like this {kind}") from None
    array.flags.writeable = False
    return array if array.ndim else array[()]


def _tensors(arrays: Iterable[Any], devices: Iterable[torch.device]) -> tuple[torch.Tensor, ...]:
    """Hand over each array's memory, but only once: autograd must know of any memory that two tensors share."""
    tensors, taken = [], set[int]()
    for x, device in zip(arrays, devices, strict=False):
        is_own = isinstance(x, np.ndarray) and x.flags.owndata and x.flags.writeable and id(x) not in taken
        tensors.append(torch.from_numpy(x if is_own else np.array(x, order="C")).to(device))
        taken.add(id(x))
    return tuple(tensors)


def _sample(leaf: Any) -> object:
    if not isinstance(leaf, np.ndarray):
        return fingerprint(leaf)
    return (leaf if leaf.size <= _SAMPLED_ELEMENTS else leaf.flat[:: leaf.size // _SAMPLED_ELEMENTS | 1]).tobytes()


def _stand_in(x: Any) -> Callable[[], Any]:
    """Return what makes an array that compiled code takes for `x`, though its elements are not set."""
    if not isinstance(x, np.ndarray):
        return lambda: x
    shape, dtype, strides = x.shape, x.dtype, x.strides
    size = x.itemsize + sum(max(n - 1, 0) * stride for n, stride in zip(shape, strides, strict=True))
    return lambda: np.ndarray(shape, dtype, np.empty(size, np.uint8).data.toreadonly(), 0, strides)


class _Surroundings:
    """A sample of what a call read besides its tensors. It does not keep those alive, as a checkpoint may drop them."""

    def __init__(self, code: Compiled, arguments: Callable[[Sequence[Any]], Any], arrays: Sequence[Any]) -> None:
        self._code, self._arguments, self._stand_ins = code, arguments, list(map(_stand_in, arrays))
        self._variant, self._samples = self._sampled(arrays, None)

    def _sampled(self, arrays: Sequence[Any], variant: Any) -> tuple[Any, list[object] | None]:
        if not (found := self._code.inputs_of(self._arguments(arrays), variant)):
            return None, None
        from_tensors = set(map(id, arrays))
        return found[0], [_sample(x) for x in found[1] if id(x) not in from_tensors]

    def require_unchanged(self) -> None:
        _, samples = self._sampled(tuple(make() for make in self._stand_ins), self._variant)
        if samples is None or samples != self._samples:
            raise ZymaseError(
                f"this derivative runs {self._code.title} again, but a variable or a NumPy array that it reads has "
                "changed since the call; pass that as a number or a tensor"
            )


def _arguments(flat: _Bound, active: Sequence[bool], arrays: Sequence[Any]) -> tuple[Any, ...]:
    if any(active):
        return _Bound(_of_some, flat, arrays, active), *itertools.compress(arrays, active)
    return flat, *arrays


class _Job:
    """One application of a flat function. Running it leaves the `skeleton`, and what `backward` needs if it `saves`."""

    def __init__(self, code: _Code, flat: _Bound, tensors: Sequence[torch.Tensor]) -> None:
        self.code, self.flat, self.saves = code, flat, torch.is_grad_enabled()
        self.active = tuple(self.saves and x.requires_grad for x in tensors)
        self.device = tensors[0].device if tensors else torch.device("cpu")
        self.skeleton: Any = None
        self.pullback: Any = None
        self.surroundings: _Surroundings | None = None

    def apply(self, tensors: Sequence[torch.Tensor], outer: _Job | None = None) -> Sequence[torch.Tensor]:
        """Run under autograd, perhaps in the place of an `outer` job."""
        results: Sequence[torch.Tensor] = _Function.apply(self, *tensors)  # type: ignore[no-untyped-call]
        if outer:  # It has no use for the pullback, whose cotangents are stacked.
            outer.skeleton, outer.surroundings = self.skeleton, self.surroundings
        self.pullback = None  # From here on, the graph decides how long that lives.
        return results

    def derived(self, rule: Callable[..., Any], how: Sequence[Any], tensors: Sequence[torch.Tensor]) -> _Job:
        return _Job(self.code, _Bound(rule, self.flat, tuple(how)), tensors)

    def run(self, arrays: tuple[Any, ...]) -> list[Any]:
        arguments = functools.partial(_arguments, self.flat, self.active)
        if any(self.active):
            code = self.code.with_pullback
            (leaves, self.skeleton), self.pullback = code(*arguments(arrays))
        else:
            code = self.code.value
            leaves, self.skeleton = code(*arguments(arrays))
        self.surroundings = _Surroundings(code, arguments, arrays) if self.saves else None
        return list(leaves)


def _has_tangent(x: torch.Tensor) -> bool:
    return x.is_floating_point() or x.is_complex()


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(job: _Job, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return _tensors(job.run(tuple(map(_array, tensors))), itertools.repeat(job.device))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.job, *tensors = inputs
        ctx.moving, ctx.devices = list(map(_has_tangent, output)), [x.device for x in tensors]
        # PyTorch frees the saved tensors after a backward pass. One of them holds the tapes, so that they go too.
        holder: Any = torch.empty(0)
        holder.pullback = pullback = ctx.job.pullback
        ctx.find_pullback = weakref.ref(pullback) if pullback else lambda: None
        ctx.save_for_backward(*tensors, holder)
        ctx.save_for_forward(*tensors)

    @staticmethod
    @_outside_dynamo
    def backward(ctx: Any, *cotangents: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        job, pullback, active = ctx.job, ctx.find_pullback(), ctx.needs_input_grad[1:]
        found: Iterator[torch.Tensor]
        if pullback and active == job.active and not torch.is_grad_enabled():
            arrays = pullback((list(map(_array, cotangents)), None))
            found = iter(_tensors(arrays, itertools.compress(ctx.devices, active)))
        else:
            if job.surroundings:
                job.surroundings.require_unchanged()
            tensors = [*ctx.saved_tensors[:-1], *cotangents]
            found = iter(job.derived(_pulled_back, active, tensors).apply(tensors))
        return None, *(next(found) if flag else None for flag in active)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        active = list(map(_has_tangent, ctx.saved_tensors))
        tensors = [*ctx.saved_tensors, *itertools.compress(tangents, active)]
        found = iter(ctx.job.derived(_pushed_forward, active, tensors).apply(tensors))
        return tuple(next(found) if flag else None for flag in ctx.moving)

    @staticmethod
    def vmap(_: Any, in_dims: Sequence[int | None], job: _Job, *tensors: torch.Tensor) -> tuple[Any, int]:
        stacked = job.derived(_mapped, [None if axis is None else _place(axis) for axis in in_dims[1:]], tensors)
        stacked.saves |= job.saves
        return stacked.apply(tensors, job), 0
