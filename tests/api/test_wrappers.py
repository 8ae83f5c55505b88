import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import zymase as zy

X = np.array([1.0, 2.0])


def cube(x):
    return np.sum(x**3)


@zy.jit(backend="interpreter")
def decorated(x):
    return 2 * x


class Model:
    def __init__(self):
        self.weights = np.ones(2)
        self.fast = zy.jit(self.predict, backend="interpreter")

    def predict(self, x):
        return self.weights @ x


def test_a_decorated_function_is_pickled_by_name_and_never_copied():
    assert pickle.loads(pickle.dumps(decorated)) is copy.deepcopy(decorated) is copy.copy(decorated) is decorated
    assert np.array_equal(decorated(X), 2 * X)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: zy.grad(cube, backend="interpreter"), 3 * X**2),
        (lambda: zy.hessian(cube, backend="interpreter"), np.diag(6 * X)),
        (lambda: zy.vmap(decorated), 2 * X),
        (lambda: zy.compile(cube, X, backend="interpreter"), 9.0),
        (lambda: zy.custom_jvp(cube), 9.0),
    ],
)
def test_a_transformed_function_is_pickled_after_it_has_run(make, expected):
    (function := make())(X)
    twin = pickle.loads(pickle.dumps(function))
    assert twin.__name__ == function.__name__
    assert np.allclose(twin(X), expected)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_the_compiled_method_of_a_copy_reads_the_copy(duplicate):
    model = Model()
    assert model.fast(X) == 3
    (twin := duplicate(model)).weights[:] = 2
    assert (twin.fast(X), model.fast(X)) == (6, 3)


SCRIPT = """
import joblib, numpy as np, zymase as zy

@zy.jit(backend="interpreter")
def double(x):
    return 2 * x

print(joblib.Parallel(2)([joblib.delayed(zy.grad(double))(1.0)]))
"""


def test_a_function_of_the_script_reaches_workers_that_never_ran_it(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    assert subprocess.check_output([sys.executable, script], text=True, timeout=120) == "[2.0]\n"
