import concurrent.futures
import re

import jax
import numpy as np
import pytest

import zymase as zy
from tests.support import assert_like_numpy, assert_same, wave
from tests.xla_support import optimised_hlo

XLA = ("xla",)


def test_doubles_stay_doubles_and_the_users_setting_stays():
    with jax.enable_x64(False):
        result = zy.jit(lambda x: x + 1e-12, backend="xla")(np.ones(3))
        assert not jax.config.jax_enable_x64
    assert result.dtype == np.float64 and result[0] == 1 + 1e-12
    assert type(result) is np.ndarray and result.flags.writeable


def test_the_settings_that_debug_jax_do_not_apply():
    with jax.disable_jit(), jax.debug_nans(True), jax.debug_infs(True):
        assert_like_numpy(np.log, (np.array([-1.0, 0.0]),), backends=XLA)
        assert np.isnan(zy.to_device(np.array([np.nan])) + 1).all()


def test_the_maximum_of_a_long_array_keeps_a_nan():
    x = wave(8192)
    x[5000] = np.nan
    assert_like_numpy(lambda x: (x.max(), x.min(), x.astype(np.float32).max()), (x,), backends=XLA)


def test_rounding_to_a_narrower_float_is_kept():
    assert_like_numpy(lambda x: x.astype(np.float32).astype(np.float16).astype(float), (wave(9),), backends=XLA)


def test_xla_may_not_simplify_as_if_floats_were_real_numbers():
    def identities(x, multiples):
        quotients = (
            np.floor(multiples / 49),
            np.floor(multiples / multiples[0]),
            np.floor(np.arange(0, 999, 49.0) / multiples[0]),
        )
        inverses = np.log(np.exp(x)), np.sqrt(x * x), np.power(np.power(x, 4.5), 0.25), np.exp(x) * np.exp(x[::-1])
        return quotients, inverses, (x + 1e16) - 1e16, x * 1e300 * 1e-300, (x > 0) * x, x * 1e200 * (1 / x[2])

    x = np.array([1000, 3, 1e200, np.nan, -np.inf, -3, -1000])
    assert_like_numpy(identities, (x, 49 * np.arange(1.0, 99)), backends=XLA)


def test_adding_zero_clears_the_sign_of_a_zero():
    assert_like_numpy(lambda x: np.signbit(np.round(x) + 0.0), (np.array([-0.3, 0.3, -2.0]),), backends=XLA)


def test_a_complex_step_gives_the_derivative():
    def slopes(x):
        z = x + 1e-30j
        return [y.imag * 1e30 for y in (np.sin(z), np.cos(z), np.sinh(1j * z) * 1j, np.cosh(1j * z))]

    assert_like_numpy(slopes, (wave(5),), backends=XLA)


def test_the_sign_of_a_zero_chooses_the_side_of_a_branch_cut():
    def on_cuts(z):
        return [f(z) for f in (np.sqrt, np.log, np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arccosh, np.arctanh)]

    z = np.array([complex(*pair) for x in (2.0, -2.0) for zero in (0.0, -0.0) for pair in ((x, zero), (zero, x))])
    assert_like_numpy(lambda z, w: (on_cuts(z), (0 * z) ** w), (z, 1 + 1j), backends=XLA)


@pytest.mark.parametrize("zero", [0.0, -0.0, 0j, complex(0.0, -0.0), complex(-0.0, 0.0)])
def test_a_zero_in_a_sum_or_a_difference_sets_the_sign_of_a_zero(zero):
    def signs(x):
        return [np.signbit(part) for y in (x + zero, zero + x, x - zero, zero - x) for part in (y.real, y.imag)]

    z = np.array([complex(a, b) for a in (0.0, -0.0, 2.0) for b in (0.0, -0.0, -3.0)])
    assert_like_numpy(signs, (z,), (z.real.copy(),), backends=XLA)


def test_nested_loops_fill_a_table():
    def fill(cost):
        table = np.zeros((4, 5))
        for i in range(3):
            for j in range(4):
                table[i + 1, j + 1] = cost[i, j] + np.logaddexp(table[i, j + 1], table[i + 1, j])
        return table[3, 4]

    assert_like_numpy(fill, (wave(3, 4),), backends=XLA)


def test_a_loop_that_reads_and_writes_copies_no_array():
    def relax(u):
        u = u.copy()
        for i in range(1, 1999):
            u[i] = np.sin(u[i - 1] * u[i + 1]) + u[i]
        return u @ u

    loops = re.split(r"\nENTRY", optimised_hlo(zy.grad(relax, backend="xla"), wave(2000)))[0]
    assert "dynamic-update-slice" in loops
    assert not re.search(r"f64\[2000\]\S* copy\(", loops)


def test_a_tiny_loop_with_a_barrier_compiles():
    def swap_along(flags):
        for i in range(1999):
            flags[i], flags[i + 1] = flags[i + 1], flags[i]

    assert_like_numpy(swap_along, (wave(2000) > 0,), backends=XLA)


def test_the_first_failure_is_the_one_reported():
    @lambda f: zy.jit(f, backend="xla")
    def total(x, places):
        found = 0.0
        for k in places:
            found += x[k]
        return found / int(places[0])

    assert total(np.arange(4.0), np.array([1, -1, 2])) == 6
    with pytest.raises(IndexError, match=r"(?s)index -7 is out of bounds for axis 0 with size 4.*found \+= x\[k\]"):
        total(np.arange(4.0), np.array([0, -7, 9]))


@pytest.mark.parametrize("inside", [False, True])
def test_no_loop_runs_on_after_a_failure(inside):
    def search(x, k):
        while x[k if not inside else 0] != 0 and x[k] != -1:
            k += inside
        for _ in range(10**15):
            k += int(x[k])
        return k

    with pytest.raises(IndexError):
        zy.jit(search, backend="xla")(np.ones(4), 2 if inside else 9)


def test_the_host_is_called_in_order_and_not_after_a_failure(capsys):
    def report(x):
        for k in range(5):
            print(k, x[: k + 1][x[: k + 1] > 0])
            x[k]
        print("done")

    with pytest.raises(IndexError):
        zy.jit(report, backend="xla")(np.array([1.0, -2.0, 3.0]))
    assert capsys.readouterr().out == "0 [1.]\n1 [1.]\n2 [1. 3.]\n3 [1. 3.]\n"


def test_an_error_of_the_host_keeps_its_type_and_stops_later_calls(capsys):
    def guarded(x):
        if x.sum() > 0:
            raise KeyError(f"sum {x.sum()}")
        print("passed")

    with pytest.raises(KeyError, match="sum 3"):
        zy.jit(guarded, backend="xla")(np.ones(3))
    assert not capsys.readouterr().out


def test_threads_each_draw_from_their_own_generator():
    def walk(rng):
        x = np.zeros(2)
        for _ in range(20):
            x += rng.normal(size=2)
        return x

    compiled = zy.jit(walk, backend="xla")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        got = list(pool.map(compiled, map(np.random.default_rng, range(8))))
    assert_same(got, [walk(np.random.default_rng(seed)) for seed in range(8)])


@pytest.mark.parametrize("factorise", [np.linalg.cholesky, np.linalg.inv])
def test_lapack_fails_as_in_numpy(factorise):
    with pytest.raises(np.linalg.LinAlgError) as theirs:
        factorise(np.ones((3, 3)))
    with pytest.raises(np.linalg.LinAlgError, match=str(theirs.value)):
        zy.jit(factorise, backend="xla")(np.ones((3, 3)))


def test_auto_chooses_xla_for_an_op_that_only_it_knows():
    source = """func.func @main(%x: tensor<2xui64>) -> tensor<4xui32> {
      %state, %bits = stablehlo.rng_bit_generator %x, algorithm = THREE_FRY
          : (tensor<2xui64>) -> (tensor<2xui64>, tensor<4xui32>)
      return %bits : tensor<4xui32>
    }"""
    drawn = zy.jit(lambda key: zy.hlo_call(key + 1, source=source)[0] // 2)
    assert "xor" in optimised_hlo(drawn, np.zeros(2, np.uint64))


def test_a_long_product_does_not_overflow_where_numpys_does_not():
    def products(x):
        return x.prod(), x.prod(1), x.T.prod(0), (x[0] + 0j).prod(), x[x != 5].prod()

    counting = np.arange(3000.0).reshape(2, -1) % 1500
    seesaw = np.repeat([[1e-300, 1e6, 1e-6, 1]], [1, 100, 50, 1349], 1).repeat(2, 0) ** [[1], [0]]
    assert_like_numpy(products, (counting,), (seesaw,), (1 + wave(2, 1500) / 99,), backends=["xla"])
