import numpy as np
import pytest

import zymase as zy
from tests.ir_support import native_ir
from tests.support import assert_like_numpy, assert_right_derivatives, wave
from zymase.ir import ops
from zymase.native.lower import tiling
from zymase.native.plan.fusion import lazy_values


def pairwise(x):
    gaps = x[:, None, :] - x[None, :, :]
    return np.sum(np.exp(-np.sum(gaps**2, axis=-1)) * gaps[..., 0] ** 2)


def softmax_entropy(x):
    scores = np.sin(x[:, :, None] * x[:5].T)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.sum(weights / weights.sum(axis=1, keepdims=True) * scores)


def needs_a_total_midway(x):
    field = np.tanh(x[:, None, 0] * x[None, :, 1])
    centred = np.sin(field - field.mean(axis=0))
    return np.sum(centred * field.T) + np.sum(centred.max(axis=0))


def checks_midway(x):
    field = np.cos(x[:, None, 0] + x[None, :, 1])
    rows = np.sum(field * np.exp(field), axis=1)
    return rows[np.argmax(rows)] + np.sum(rows**2)


@pytest.mark.parametrize("function", [pairwise, softmax_entropy, needs_a_total_midway, checks_midway])
@pytest.mark.parametrize("rows", [12, 13], ids=["even tiles", "a short last tile"])
def test_tiling_keeps_values_and_derivatives(function, rows, monkeypatch):
    monkeypatch.setattr(tiling, "_LARGE_BYTES", 1000)
    monkeypatch.setattr(tiling, "_TILE_BYTES", 2000)
    assert_like_numpy(function, (wave(rows, 3),), backends=["native"])
    assert_right_derivatives(function, (wave(rows, 3),), backends=["native"])


@pytest.mark.parametrize("transform", [zy.jit, zy.grad])
def test_no_pairwise_array_is_ever_stored(transform):
    block = native_ir(transform(pairwise), wave(2000, 3))
    lazy = lazy_values(block)
    assert max(x.type.static_size for op in block.walk() for x in op.results if x not in lazy) < 2000**2 / 100


def test_a_thin_write_into_a_large_array_does_not_copy_it():
    def sweeps(a, b):
        for k in range(1, a.shape[2]):
            step = a[:, :, k - 1] * b[:, :, k]
            a[:, :, k] = 0.0
            b[:, :, k] += step
            a[:, :, k - 1] += step

    block = native_ir(zy.jit(sweeps), wave(60, 60, 40), wave(60, 60, 40))
    assert sum(op.definition is ops.FOR for op in block.walk()) == 1
