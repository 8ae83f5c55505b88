"""Lets C++ print to `std::cout`, whose code lies in a binary that Zymase neither loads nor could analyse.

Each call that prints goes to `support/streams.cpp` instead. The analyses then take it as they take `printf`.
"""

from __future__ import annotations

import ctypes
import functools
import re

from zymase.foreign import runtime, sources
from zymase.foreign.analysis.externals import STREAM, STREAM_PRINTERS
from zymase.llvm import jit, passes

_OSTREAM = "_ZN(?:So|St3__113basic_ostreamIcNS_11char_traitsIcEEE)"
_TAG = r"(?:B\d+[a-z]+\d+)?"
_OBJECT = re.compile(r"@_Z(?:St4|NSt3__14)(cout|cerr|clog)E?\b")
_CALL = re.compile(
    rf"""^(\ .*\ )@(?:{_OSTREAM}ls{_TAG}E(?P<letter>[bstijlmxyfde])|{_OSTREAM}\d(?P<method>put|write|flush){_TAG}E\w+
    |_Z(?:St16__ostream_insert|NSt3__124__put_character_sequence){_TAG}Ic\w+
    |_ZNK(?:St|St3__1)9basic_iosIc\w+5(?P<widen>widen){_TAG}Ec)\(""",
    re.MULTILINE | re.VERBOSE,
)
_PARAMETERS = {"b": "i1", "f": "float", "d": "double", "e": "x86_fp80", "put": "i8", "flush": ""}
_PARAMETERS |= {letter: f"i{bits}" for letters, bits in (("st", 16), ("ij", 32), ("lmxy", 64)) for letter in letters}
_PARAMETERS |= dict.fromkeys(("text", "write"), "ptr, i64")


def redirected(text: str) -> str:
    """Make a module that clang has just written use the stand-ins."""
    if "basic_ios" not in text and "basic_ostream" not in text:
        return text
    used: set[str] = set()

    def renamed(found: re.Match[str]) -> str:
        used.add(name := found["letter"] or found["method"] or found["widen"] or "text")
        return f"{found[1]}@{STREAM}{name}("

    text = _CALL.sub(renamed, _OBJECT.sub(rf"@{STREAM}\1", text))
    return "\n".join([text, *map(_declared, sorted(used))])


def _declared(name: str) -> str:
    if name == "widen":
        return f"define internal i8 @{STREAM}widen(ptr %stream, i8 %letter) {{\n  ret i8 %letter\n}}"
    return f"declare ptr @{STREAM}{name}({', '.join(filter(None, ['ptr returned', _PARAMETERS[name]]))}) nounwind"


@functools.cache
def library() -> jit.Library:
    names = [*STREAM_PRINTERS, *(STREAM + name for name in ("start", "cout", "cerr", "clog"))]
    text = passes.linked([redirected(sources.compiled(sources.SUPPORT / "streams.cpp", "c++", ()))], names)
    loaded = jit.Library(jit.object_code(text), (), f"{STREAM}start", exports=names, imports=runtime.library().exported)
    ctypes.CFUNCTYPE(None)(loaded.address)()
    return loaded
