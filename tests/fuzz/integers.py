"""Random programs in which integers of many types meet where the data decides. Run it on a range of seeds."""

import collections
import random
import sys

import numpy as np

import zymase as zy
from tests.fuzz.checks import load

DTYPES = "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"
LENGTH = 5


def program(seed):
    pick = random.Random(seed).choice

    def atom():
        return pick(["s", "t", "s", "t", "a[i]", "b[i]", "i", str(pick([0, 1, 2, 7, 100, -1, 256, 2**31 - 1]))])

    def expression():
        left, right = pick("st"), atom()
        forms = [f"{left} {pick('+-*&|^')} {right}", f"{pick(['min', 'max', 'np.maximum'])}({left}, {right})"]
        return pick([*forms, right, right, f"-{left}", f"abs({left})", f"{left} // 3", f"({left} + b).max()"])

    def statement():
        test = pick(["c[i] > 0", "c[i] > 0.8", "c[i] < -0.5", f"{pick('st')} < {atom()}", "True"])
        return f"if {test}: {pick('st')} = {expression()}"

    return f"""
import numpy as np
def program(a, b, c, n):
    s, t, out = {pick([0, 1, -1, 256])}, {pick([0, 100, "a[0]", "b[0]"])}, np.zeros({LENGTH})
    for i in range(n):
        {statement()}
        {statement()}
        out[i] = {expression()}
    return float(s), float(t), out
"""


def calls(seed):
    rng = np.random.default_rng(seed)
    limits = [np.iinfo(name) for name in rng.choice(DTYPES, 2)]
    for most in (3, 3, 100, 100, 2**31, 2**31):
        arrays = (rng.integers(max(x.min, -most), min(x.max, most), LENGTH, x.dtype) for x in limits)
        yield *arrays, rng.uniform(-1, 1, LENGTH), int(rng.integers(LENGTH + 1))


def outcome(function, args):
    try:
        with np.errstate(all="ignore"):
            return np.hstack(function(*args)).tolist()
    except OverflowError as error:
        return "refused" if "64 bits" in str(error) else "overflow"
    except zy.ZymaseError:
        return "refused"


def check(seeds, backend):
    tally = collections.Counter()
    for seed in seeds:
        plain = load(source := program(seed)).program
        compiled = zy.jit(plain, backend=backend)
        for args in calls(seed):
            got, want = outcome(compiled, args), outcome(plain, args)
            assert got in ("refused", want), f"seed {seed}: {got}, not {want}, for {args}{source}"
            tally["refused" if got == "refused" else "right"] += 1
    return tally


if __name__ == "__main__":
    print(check(range(*map(int, sys.argv[1:])), "native"))
