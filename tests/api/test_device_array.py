import copy
import pickle

import numpy as np
import pytest

import zymase as zy
from tests.api.test_hlo import Tensor
from tests.support import assert_same, wave
from tests.xla_support import on_the_host


def writes_through_views(a, b):
    row, corner = a[1], a.T[::-2, 1:]
    row += b
    corner[0] = 7
    a.reshape(-1)[2:4] *= -1
    np.multiply(row, 2, out=row)
    return row, corner


def writes_by_key(a, b):
    a[a > 0.5] = 0
    a[[0, 2], 1:] = b[:3]
    a[-1, -1] = 3
    b.sort()
    np.add.at(b, [0, 0], 1)


USES = {
    "operators": lambda a, b: (a + 1, 2 / a, -(a**2), a @ b, a > b, np.ones(4) - b, np.float32(2) * a, divmod(a, 0.3)),
    "creation": lambda a, b: (np.zeros_like(a), np.full_like(b, 2, dtype=np.int8), a.copy(), a.astype(np.float32)),
    "functions": lambda a, b: (np.sin(a), np.concatenate([a, b[None]]), np.where(a > 0, a, b), np.linalg.qr(a)[1]),
    "scalars": lambda a, b: (a.sum(), np.max(b), a[1, 2], float(b[0]), len(a), a.size, np.shape(a), b.tolist()),
    "reading": lambda a, b: (a[a > 0], a[[2, 0]], a[..., None, ::2], list(a), np.argsort(b), a.mean(axis=0)),
    "only in NumPy": lambda a, b: (np.packbits(a > 0), np.array2string(b)),
    "views": writes_through_views,
    "keys": writes_by_key,
}


@pytest.mark.parametrize("name", USES)
def test_it_acts_as_numpy_does_and_results_stay_on_the_device(name):
    theirs = wave(3, 4), wave(4, phase=1.0)
    ours = zy.to_device(theirs)
    assert_same(on_the_host(USES[name](*ours)), USES[name](*theirs))
    assert_same(on_the_host(ours), theirs)


def test_a_failed_write_raises_numpys_error_and_changes_nothing():
    x = zy.to_device(wave(4))
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        x[4] = 1
    with pytest.raises(ValueError, match="read-only"):
        np.broadcast_to(x, (2, 4))[0] = 1
    with pytest.raises(ValueError, match="broadcast"):
        x += np.ones(3)
    assert_same(np.array(x), wave(4))


def test_snapshots_and_copies_do_not_see_later_writes():
    x = zy.to_device(np.zeros(4096))
    kept = [np.asarray(x), np.from_dlpack(x), np.from_dlpack(x[::-1]), copy.deepcopy(x), pickle.loads(pickle.dumps(x))]
    x += 1
    x += 1
    assert [np.asarray(y).max() for y in (x, *kept)] == [2, 0, 0, 0, 0, 0]
    assert not np.asarray(x).flags.writeable and np.array(x).flags.writeable


def test_it_prints_numpys_summary():
    host = wave(2048, 2048)
    x = zy.to_device(Tensor(host, "ij"))
    assert str(x.data) == f"{x.data}" == str(host)
    assert repr(x.data).split() == repr(host).replace("array", "DeviceArray").split()
    assert "..." in repr(vars(x)) and len(repr(vars(x))) < 1000


def test_one_program_serves_every_batch():
    data, traces = zy.to_device(wave(40, 3)), []

    class Counting(type(zy.jit(abs))):
        def traced(self, batch):
            traces.append(batch.shape)
            return batch.sum()

    total = Counting(abs, zy.jit(abs).options)
    assert_same([total(data[k : k + 8]) for k in range(0, 40, 8)], list(wave(5, 24).sum(1)))
    assert len(traces) == 1


def test_the_parts_of_a_complex_array_can_be_assigned():
    z = zy.to_device(wave(3) + 1j)
    z.real *= 2
    z.imag = 5
    assert_same(np.array(z), 2 * wave(3) + 5j)


def test_numpy_can_tell_which_arrays_share_memory():
    a, other = zy.to_device((wave(3, 4), wave(3, 4)))
    assert np.shares_memory(a.T, a[1]) and not np.shares_memory(a[0], a[1]) and not np.may_share_memory(a, other)
    assert_same(np.random.default_rng(0).permutation(a), np.random.default_rng(0).permutation(wave(3, 4)))


def test_a_function_that_runs_on_the_host_still_returns_views():
    a = zy.to_device(wave(3, 4))
    same, part = np.real_if_close(a), np.real_if_close(a[1:])
    a[1, 1] = 7
    assert same is a and part[0, 1] == 7
