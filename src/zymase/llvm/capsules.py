"""Opens the capsules in which extension modules hand out C pointers."""

from __future__ import annotations

import ctypes

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_open = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def pointer_in(capsule: object) -> int:
    return int(_open(capsule, _name_of(capsule)))
