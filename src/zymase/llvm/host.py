"""The CPU that compiled code is for."""

from __future__ import annotations

import functools
from typing import Any

import llvmlite.binding as binding


@functools.cache
def _features() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        return binding.get_host_cpu_features()
    except RuntimeError:
        return binding.FeatureMap()


def has_feature(name: str) -> bool:
    return bool(_features().get(name))


@functools.cache
def machine() -> Any:
    features = _features().flatten()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(binding.get_host_cpu_name(), features, opt=2, reloc="pic", codemodel="small")
