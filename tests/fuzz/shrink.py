"""Makes a failing program smaller. Hypothesis can too, but it takes many more compilations."""

from __future__ import annotations

import ast
import re

from tests.fuzz.checks import Checker, Finding


def _kind(finding):
    cause = finding.__cause__
    return type(cause).__name__, re.sub(r"[\d\W]", "", str(cause).strip().partition("\n")[0])[:24]


def _without_statements(tree):
    for node in list(ast.walk(tree))[1:]:
        for block in (getattr(node, name, None) for name in ("body", "orelse")):
            for k in reversed(range(len(block) if isinstance(block, list) else 0)):
                yield block, k, []
                if inner := getattr(block[k], "body", None):
                    yield block, k, inner


def _variants(source):
    """Yield the program with one statement dropped, or replaced by its body, or one expression by an operand."""
    tree = ast.parse(source)
    for block, k, replacement in _without_statements(tree):
        before = list(block)
        block[k : k + 1] = replacement or [ast.Pass()] * (len(block) == 1)
        if not (isinstance(before[k], ast.Pass) and len(before) == 1):
            yield ast.unparse(tree)
        block[:] = before
    for node in ast.walk(tree):
        for name in ("value", "left", "right", "test"):
            old = getattr(node, name, None)
            if isinstance(old, ast.BinOp | ast.Call | ast.IfExp | ast.BoolOp | ast.UnaryOp):
                for operand in ast.iter_child_nodes(old):
                    if isinstance(operand, ast.expr) and operand is not getattr(old, "func", None):
                        setattr(node, name, operand)
                        yield ast.unparse(tree)
                setattr(node, name, old)


def shrink(source, finding):
    def fails_alike(variant):
        try:
            Checker(variant).run(only=(finding.stage, finding.backend))
        except Finding as other:
            return _kind(other) == _kind(finding)
        except Exception:
            return False  # Plain NumPy cannot run it either.
        return False

    tried = 0
    while tried < len(variants := list(_variants(source))):
        if _ends(variants[tried]) and fails_alike(variants[tried]):
            source = variants[tried]
        else:
            tried += 1
    return source


def _ends(source):
    """Tell whether each `while` still starts with the statement that brings it to an end."""
    loops = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.While)]
    return all(re.match(r"while (\w+) [<>].*:\n\s+\1 (\+= 1|= 0.5 \* \1)\b", ast.unparse(loop)) for loop in loops)
