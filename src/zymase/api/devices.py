"""Moves arrays to devices, and runs compiled code on them there."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zymase.api import engines
from zymase.api.device_array import DeviceArray, buffer_of, holding, view_of
from zymase.api.options import Options
from zymase.errors import ZymaseError
from zymase.ir.core import Block, Data
from zymase.ir.inlining import inline_calls
from zymase.ir.remarks import Topic, remark
from zymase.ir.stages import run_pass
from zymase.trace import containers
from zymase.trace.context import refuse, tracing
from zymase.trace.operands import is_supported
from zymase.trace.structure import span
from zymase.trace.table import implements


def to_device(tree: Any, sharding: Any = None) -> Any:
    """Return a copy of `tree`, an array or any nest of containers and objects, with a `DeviceArray` for each array.

    Arrays that were one, or that shared memory, still do. `sharding` is a `jax.sharding.NamedSharding` or a device,
    for every array; the default is the first device of XLA's platform, or of the one in `ZYMASE_PLATFORM`. A
    `DeviceArray` that is already in place is not copied.
    """
    if tracing():
        refuse("compiled code cannot move arrays between devices; call to_device outside it")
    # Imported here, so that importing Zymase does not load JAX.
    from zymase.xla.buffers import checked_sharding

    try:
        mover = _Mover(checked_sharding(sharding), containers.leaves(tree), keeps_placed=sharding is None)
        return containers.map_leaves(mover.moved, tree)
    except RecursionError:
        raise ZymaseError("this is nested too deeply to move; keep its parts in a list or an array") from None


implements(to_device)(to_device)


class _Mover:
    def __init__(self, sharding: Any, leaves: Sequence[Any], *, keeps_placed: bool) -> None:
        self._sharding, self._keeps_placed = sharding, keeps_placed
        self._made: dict[int, DeviceArray] = {}
        self._owners = _owners([x for x in leaves if _is_plain_array(x)])

    def moved(self, x: Any) -> Any:
        return self._moved_array(x) if isinstance(x, np.ndarray | DeviceArray | sys.modules["jax"].Array) else x

    def _moved_array(self, x: Any) -> DeviceArray:
        if id(x) not in self._made:
            self._made[id(x)] = self._from_a_device(x) if isinstance(x, DeviceArray) else self._from_elsewhere(x)
        return self._made[id(x)]

    def _from_a_device(self, x: DeviceArray) -> DeviceArray:
        from zymase.xla.buffers import copied_to

        if self._keeps_placed or x.sharding == self._sharding:
            return x
        if x.base is not None:
            return self._moved_array(x.base).viewed(x.form)
        return holding(copied_to(self._sharding, buffer_of(x).array))

    def _from_elsewhere(self, x: Any) -> DeviceArray:
        from zymase.xla.buffers import copied_to

        is_numpys = isinstance(x, np.ndarray)
        if not (_is_plain_array(x) if is_numpys else isinstance(x.dtype, np.dtype) and is_supported(x.dtype)):
            raise ZymaseError(f"to_device takes plain arrays of numbers, not a {type(x).__name__} of dtype {x.dtype}")
        if (owner := self._owners.get(id(x), x)) is not x:
            return self._moved_array(owner).viewed(view_of(x, owner))
        return holding(copied_to(self._sharding, np.asarray(x, x.dtype.newbyteorder("=")) if is_numpys else x))


def _is_plain_array(x: Any) -> bool:
    return type(x) in (np.ndarray, np.memmap) and is_supported(x.dtype)


def _owners(arrays: Sequence[Data]) -> dict[int, Data]:
    """Map each array that shares memory with another to one in C order that holds them all."""
    families: dict[int, dict[int, Data]] = {}
    for x in arrays:
        root: Any = x
        while getattr(root, "base", None) is not None:
            root = root.base
        families.setdefault(id(root), {})[id(x)] = x
    found: dict[int, Data] = {}
    for family in (list(members.values()) for members in families.values()):
        sharing = [x for x in family if any(y is not x and np.shares_memory(x, y) for y in family)]
        if any(x.flags.writeable for x in sharing):
            found.update(dict.fromkeys(map(id, sharing), _holder(sharing)))
    return found


def _holder(arrays: Sequence[Data]) -> Data:
    size, dtype = arrays[0].itemsize, arrays[0].dtype
    offsets = (n for x in arrays for n in (x.ctypes.data - arrays[0].ctypes.data, *x.strides))
    if any(x.dtype != dtype for x in arrays) or any(n % size for n in offsets):
        raise ZymaseError("two arrays share memory as different dtypes, which a device cannot keep; copy one")
    bounds = list(map(np.lib.array_utils.byte_bounds, arrays))
    ends = min(low for low, _ in bounds), max(high for _, high in bounds)
    whole = [x for x, own in zip(arrays, bounds, strict=True) if own == ends and x.flags.c_contiguous]
    return whole[0] if whole else np.asarray(span(list(arrays), tuple(range(len(arrays)))))


class OnDevice:
    """Runs a function on arguments among which are `DeviceArray`s, and gives those.

    XLA runs it where they are. Any other engine gets copies on the host.
    """

    def __init__(self, function: Block, options: Options, replaces: Mapping[int, int], *, atomic: bool = False) -> None:
        from zymase.xla.executable import XlaExecutable

        self._dtypes = [x.dtype for x in function.args]
        self._is_direct = options.backend in ("auto", "xla") and not options.debug_nans
        if self._is_direct:
            remark(Topic.ENGINE, None, "its arrays are on a device")
            function = options.optimise(run_pass("inline", inline_calls, function))
            self._run: engines.Runner = run_pass("xla", lambda: XlaExecutable(function, replaces, atomic=atomic))
        else:
            self._run = engines.prepare(function, options, {})

    def _operands(self, args: Sequence[Any]) -> list[Any]:
        convert = buffer_of if self._is_direct else np.asarray
        return [convert(x, t) if isinstance(x, DeviceArray) else x for x, t in zip(args, self._dtypes, strict=True)]

    def compile_for(self, args: Sequence[Any]) -> None:
        if isinstance(self._run, engines.Lazy):
            self._run.compile_for(self._operands(args))

    def __call__(self, args: Sequence[Any]) -> list[Any]:
        from zymase.xla.buffers import Buffer, copied_to, replicated

        operands = self._operands(args)
        given = {id(operand): x for operand, x in zip(operands, args, strict=True) if isinstance(operand, Buffer)}

        def on_device(result: Any) -> DeviceArray:
            if not isinstance(result, Buffer):
                result = copied_to(replicated(x.sharding for x in args if isinstance(x, DeviceArray)), result)
            return given[id(result)] if id(result) in given else holding(result)

        return list(map(on_device, self._run(operands)))
