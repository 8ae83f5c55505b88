"""NumPy code as an autograd function. PyTorch's own derivatives and `gradcheck` are the oracles."""

import tracemalloc

import numpy as np
import pytest

import zymase as zy
from tests.support import wave

torch = pytest.importorskip("torch")

from zymase.torch import wrap  # noqa: E402


def filtered(x, gain, steps=2):
    y = x.copy()
    for _ in range(steps):
        for i in range(1, len(y)):
            y[i] += gain * np.sin(y[i - 1])
    return y


def port(x, gain, steps=2):
    y = list(x)
    for _ in range(steps):
        for i in range(1, len(y)):
            y[i] = y[i] + gain * torch.sin(y[i - 1])
    return torch.stack(y)


wrapped = wrap(filtered)


def leaves():
    return torch.tensor(wave(4), requires_grad=True), torch.tensor(0.7, dtype=torch.float64, requires_grad=True)


def test_first_and_second_derivatives_pass_pytorchs_checks():
    torch.testing.assert_close(wrapped(*leaves(), steps=3), port(*leaves(), 3))
    assert torch.autograd.gradcheck(wrapped, leaves(), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(wrapped, leaves())


@pytest.mark.parametrize("transform", ["jacrev", "jacfwd", "vmap"])
def test_the_transforms_of_torch_func_work(transform):
    x = torch.tensor(wave(3, 4) if transform == "vmap" else wave(4))
    got, want = (getattr(torch.func, transform)(lambda x, f=f: f(x, 0.5))(x) for f in (wrapped, port))
    torch.testing.assert_close(got, want)


def test_trees_integers_and_complex_numbers_pass_through():
    def f(model, index):
        z = model["z"][index] * model["scale"]
        return {"loss": np.sum(np.abs(z) ** 3), "first": model["z"], "best": np.argmax(np.abs(z)), "name": "f"}

    z, index = torch.tensor([1 + 2j, 3 - 1j, 0.5j], requires_grad=True), torch.tensor([1, 0])
    result = wrap(f)({"z": z, "scale": np.float32(2)}, index)
    assert (result["name"], result["best"].item()) == ("f", 0)
    (got,) = torch.autograd.grad(result["loss"] + result["first"].imag.sum(), z)
    (want,) = torch.autograd.grad(((2 * z[index]).abs() ** 3).sum() + z.imag.sum(), z)
    torch.testing.assert_close(got, want)


def test_an_optimiser_trains_through_it():
    x, gain = torch.tensor(wave(4)), torch.zeros((), dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.SGD([gain], 0.05)
    for _ in range(100):
        optimiser.zero_grad()
        ((wrapped(x, gain) - port(x, 0.3)) ** 2).sum().backward()
        optimiser.step()
    assert gain.item() == pytest.approx(0.3, abs=1e-4)


def test_tensors_are_not_copied():
    x, double = torch.ones(1_000_000), wrap(lambda x: 2 * x)
    double(x)
    tracemalloc.start()
    result = double(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert x.nbytes <= peak < 1.1 * x.nbytes
    assert result[0] == 2 and not result.untyped_storage().resizable()  # Its memory is NumPy's.


def overwrite(x):
    x[0] = 0


def count(state):
    state["calls"] += 1
    return state["x"]


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (overwrite, lambda: torch.ones(2), "read-only"),
        (count, lambda: {"x": torch.ones(2), "calls": 0}, "cannot change an argument that holds tensors"),
        (np.sum, lambda: torch.ones(2, dtype=torch.bfloat16), "NumPy has no array like"),
    ],
)
def test_what_would_be_lost_is_refused(function, argument, message):
    with pytest.raises(zy.ZymaseError, match=message):
        wrap(function)(argument())


def test_a_random_function_has_a_gradient_but_is_never_run_again():
    x, noisy = torch.ones(3, requires_grad=True), wrap(lambda x, rng: x * rng.normal(size=3))
    y = noisy(x, np.random.default_rng(0))
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x, retain_graph=True)[0], y.float())
    with pytest.raises(zy.ZymaseError, match="runs the function again"):
        torch.autograd.grad(y.sum(), x, create_graph=True)


def test_a_function_is_not_run_again_on_other_data():
    x, weights = torch.ones(3, requires_grad=True), np.ones(3)
    y = wrap(lambda x: x * x * weights)(x).sum()
    weights *= 5
    assert torch.autograd.grad(y, x, retain_graph=True)[0].tolist() == [2, 2, 2]
    with pytest.raises(zy.ZymaseError, match="has changed since the call"):
        torch.autograd.grad(y, x, create_graph=True)


def test_a_hook_that_drops_the_tapes_does_not_hide_a_change():
    x, weights = torch.ones(3, 2, requires_grad=True), np.ones(3)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
        y = wrap(lambda x: x * x * weights)(x.T[::2]).sum()
    assert torch.autograd.grad(y, x, retain_graph=True)[0].tolist() == [[2, 0]] * 3
    weights *= 5
    with pytest.raises(zy.ZymaseError, match="has changed since the call"):
        y.backward()


def test_results_share_no_memory():
    first, second = wrap(lambda x: (2 * x,) * 2)(torch.ones(1, requires_grad=True))
    first += 1
    assert second.item() == 2


def test_a_backward_pass_frees_the_tapes():
    x = torch.ones(10_000, dtype=torch.float64, requires_grad=True)
    wrapped(x, 0.5, 20).sum().backward()
    tracemalloc.start()
    loss = wrapped(x, 0.5, 20).sum()
    held, _ = tracemalloc.get_traced_memory()
    loss.backward()
    left, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert left < 3 * x.nbytes < 15 * x.nbytes < held


def test_torch_compile_leaves_it_alone():
    got, want = torch.compile(lambda x, gain: wrapped(x, gain).sum(), backend="eager"), port(*(args := leaves())).sum()
    torch.testing.assert_close(torch.autograd.grad(got(*args), args), torch.autograd.grad(want, args))


def test_the_older_vmap_of_autograd_is_refused():
    with pytest.raises(zy.ZymaseError, match=r"use torch\.func"):
        torch.autograd.functional.jacobian(wrapped, leaves(), vectorize=True)
