import numpy as np
import pytest

from tests.ir.samples import ELEMENTWISE, SAMPLES, Sample, numpy_function
from tests.ir_support import build_for, run
from tests.support import wave
from zymase.derive import forward, reverse
from zymase.derive.rules import forward as forward_rules
from zymase.derive.rules import transpose as transpose_rules
from zymase.ir import build, ops
from zymase.ir.builder import function
from zymase.ir.copier import inline

STEP = 1e-6


def elementwise_sample(op, dtype):
    first = 0.8 * wave(7) + (
        2 if op in (ops.ACOSH, ops.POW, ops.SQRT, ops.RSQRT) or op.name in ("log", "log2", "log10") else 0
    )
    args = [x + 0.3j * x[::-1] if dtype.kind == "c" else x for x in (first, 0.6 * wave(7, phase=2.0))]
    return Sample(op, lambda *xs: build.apply(op, *xs), numpy_function(op), tuple(args[: op.arity]))


def is_inexact(x):
    return x.dtype.kind in "fc"


def as_list(results):
    return results if isinstance(results, list) else [results]


INEXACT = (np.dtype(float), np.dtype(complex))
ALL = [*SAMPLES, *(elementwise_sample(op, dtype) for op in ELEMENTWISE for dtype in INEXACT if dtype.kind in op.kinds)]
ON_BITS = {ops.BITCAST, ops.REDUCE_PRECISION}  # Finite differences say nothing about these.
SMOOTH = [s for s in ALL if s.op not in ON_BITS and is_inexact(s.args[0]) and is_inexact(as_list(s.oracle(*s.args))[0])]


def direction_like(x, phase):
    return (wave(*x.shape, phase=phase) * (1 - 0.7j if x.dtype.kind == "c" else 1)).astype(x.dtype)


class Derivative:
    """The jvp of a sample, and a direction for each inexact argument with its finite differences."""

    def __init__(self, sample):
        self.inputs = [k for k, x in enumerate(sample.args) if is_inexact(x)]
        block = build_for(sample.body, *sample.args)
        outputs = [k for k, x in enumerate(block.results) if is_inexact(x)]
        self.jvp, self.result_count = forward.jvp(block, self.inputs, outputs), len(block.results)
        self.tangents = [direction_like(sample.args[k], k + 0.5) for k in self.inputs]
        self.slopes = []
        for moved, tangent in zip(self.inputs, self.tangents, strict=True):
            shifted = ([x + h * tangent if k == moved else x for k, x in enumerate(sample.args)] for h in (STEP, -STEP))
            above, below = (as_list(sample.oracle(*args)) for args in shifted)
            self.slopes.append([(above[k] - below[k]) / (2 * STEP) for k in outputs])


NO_RULE = {
    "the pass itself carries tangents through it": {*ops.LOOPS, ops.IF, ops.COMPOSITE},
    "its callee has the rule": {ops.CALL},
    "it gives no floats": {
        *(op for op in ELEMENTWISE if not set(op.kinds) & set("fc")),
        *(ops.EQ, ops.NE, ops.LT, ops.LE, ops.IS_FINITE, ops.SATURATE, ops.ARGSORT, ops.LENGTH, ops.CHECK),
    },
    "it takes no floats": {ops.IOTA, ops.GROWABLE, ops.POSITION, ops.CHECKED},
    "it is constant between its jumps": forward_rules.FLAT,
}


def test_every_op_has_a_rule_or_a_reason_to_lack_one():
    with_rules = {*forward_rules.RULES, *forward_rules.RULES_OF_SEVERAL}
    assert set(ops.TABLE.values()) - with_rules == set().union(*NO_RULE.values())


def test_every_rule_has_a_sample():
    with_rules = {*forward_rules.RULES, *forward_rules.RULES_OF_SEVERAL, *transpose_rules.RULES, *forward_rules.FLAT}
    assert with_rules - ON_BITS <= {sample.op for sample in SMOOTH}


@pytest.mark.parametrize("sample", SMOOTH, ids=lambda sample: sample.op.name)
def test_forward_rule_matches_finite_differences(sample, every_backend):
    derivative = Derivative(sample)
    got = run(derivative.jvp, [*sample.args, *derivative.tangents], every_backend)[derivative.result_count :]
    for tangent, slopes in zip(got, zip(*derivative.slopes, strict=True), strict=True):
        np.testing.assert_allclose(tangent, sum(slopes), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("sample", SMOOTH, ids=lambda sample: sample.op.name)
def test_transpose_matches_finite_differences(sample, every_backend):
    derivative = Derivative(sample)
    cotangents = [direction_like(np.asarray(slope), 2.5) for slope in derivative.slopes[0]]
    first, backward = reverse.split(derivative.jvp, len(derivative.inputs), len(cotangents))
    sweep = function([x.type for x in first.args], lambda *args: inline(first, args))
    residuals = run(sweep, sample.args, every_backend)[derivative.result_count :]
    gradients = run(backward, [*residuals, *cotangents], every_backend)
    for gradient, tangent, slopes in zip(gradients, derivative.tangents, derivative.slopes, strict=True):
        want = sum(np.vdot(cotangent, slope).real for cotangent, slope in zip(cotangents, slopes, strict=True))
        np.testing.assert_allclose(np.vdot(gradient, tangent).real, want, rtol=1e-6, atol=1e-7)
