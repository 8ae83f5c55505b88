"""Checks imported ops that were written for several devices. On fewer, XLA would take a sum over them for one term."""

from __future__ import annotations

import math
import re

from zymase.errors import ZymaseError
from zymase.ir.core import Block

_SHARD_MAP = '"sdy.manual_computation"'
_MESH = re.compile(r"mesh<\[([^\]]*)\]")
_AXIS_SIZE = re.compile(r'"=(\d+)')
_DEVICE_IDS = re.compile(r"(?:replica_groups|source_target_pairs) = dense<([^>]*)>")


def require_devices(function: Block, count: int) -> None:
    for op in function.walk():
        if not (spelling := getattr(callee := op.attrs.get("callee"), "spelling", None)):
            continue
        text = spelling.with_symbols()
        if _SHARD_MAP in text:
            if (wanted := max(map(_mesh_size, _MESH.findall(text)), default=count)) != count:
                advice = "shard an argument over a mesh of that many"
                raise ZymaseError(f"{callee} needs a device count of {wanted}, but this call's is {count}; {advice}")
        elif any(re.search("[1-9]", ids) for ids in _DEVICE_IDS.findall(text)):
            raise ZymaseError(f"{callee} talks to other replicas, but only one runs; use a shard_map instead")


def _mesh_size(axes: str) -> int:
    return math.prod(map(int, _AXIS_SIZE.findall(axes)))
