"""`zy.compile`, and what its explanation says about each line."""

import html.parser
import inspect

import numpy as np
import pytest

import zymase as zy
from benchmarks import programs
from tests.support import assert_same, wave

U = wave(100)


def simulate(u, steps, layers, mode):
    for _ in range(steps):
        u = u + 0.1 * np.sin(u)
    for weight in layers:
        u = u * weight
    total = 0.0
    for i in range(len(u)):
        total += np.exp(u[i])
    return total if mode == "sum" else -total


ARGS = U, 50, [0.5, 2.0], "sum"


def said(explanation, title, source=None):
    """Return a section of the text, or what it says under a line of source."""
    (section,) = (part for part in str(explanation).split("\n\n") if part.startswith(title))
    if source:
        lines = section.partition(source)[2].splitlines()[1:]
        section = " ".join(lines[: next((k for k, line in enumerate(lines) if line[2] != " "), None)])
    return " ".join(section.split())


@pytest.fixture(scope="module")
def gradient():
    return zy.compile(zy.grad(simulate), *ARGS)


def test_compiling_runs_nothing_and_a_call_compiles_nothing(capsys, monkeypatch):
    def noisy(x):
        print("ran")
        x += 1

    x = U.copy()
    compiled = zy.compile(noisy, x)
    assert (x == U).all() and not capsys.readouterr().out
    monkeypatch.setattr("zymase.api.compiled.trace_call", None)
    compiled(x)
    assert (x == U + 1).all() and capsys.readouterr().out == "ran\n"


def test_the_result_serves_other_arguments_and_other_transforms():
    compiled = zy.compile(simulate, *ARGS, backend="interpreter")
    assert_same(compiled(U[:7], 3, [], "other"), simulate(U[:7], 3, [], "other"))
    assert zy.check_grad(compiled, *ARGS, backend="interpreter") < 1e-6


@pytest.mark.parametrize(
    "transform",
    [zy.jit, zy.grad, zy.value_and_grad, zy.jacfwd, zy.jacrev, zy.hessian, zy.vmap, zy.custom_jvp, zy.custom_vjp],
)
def test_transforms_keep_the_name_and_the_signature(transform, gradient):
    for wrapped in (transform(simulate), transform(gradient)):
        assert (wrapped.__name__, inspect.signature(wrapped)) == ("simulate", inspect.signature(simulate))


def test_each_loop_has_its_fate(gradient):
    assert said(gradient.explain(), "Loops", "range(steps)") == "Stays a loop."
    assert said(gradient.explain(), "Loops", "in layers").startswith("Unrolled")
    assert said(gradient.explain(), "Loops", "range(len(u))").startswith("Vectorised")


def test_both_loops_of_a_wavefront_are_told_and_none_inside_a_builtin():
    loops = said(zy.compile(programs.soft_dtw, U, U, 0.5, backend="interpreter").explain(), "Loops")
    assert loops.count("as a wavefront") == 2 and "Unrolled" not in loops


def test_an_unrolled_loop_names_the_line_that_needed_it():
    def pick(x, items):
        for k in range(2):
            x = items[k](x)
        return x

    text = said(zy.compile(pick, U, (np.sin, np.cos), backend="interpreter").explain(), "Loops")
    assert f"in line {pick.__code__.co_firstlineno + 2}," in text


def test_a_tape_is_sized_for_the_example_arguments(gradient):
    assert "float64[50, 100], 40 kB" in said(gradient.explain(), "Saved")


def test_checkpoints_and_tapes_of_unknown_length_are_told():
    def halve(u):
        while u.sum() > 1:
            u = np.sin(u) / 2
        return u.sum()

    assert "float64[?, 100]" in said(zy.compile(zy.grad(halve, backend="interpreter"), U).explain(), "Saved")
    bounded = zy.compile(zy.grad(halve, backend="interpreter", memory="1MB"), U)
    assert "Checkpointed" in said(bounded.explain(), "Saved", "while")


def test_a_copy_in_a_loop_and_a_call_of_numpy_are_told(gradient):
    def keeps_the_old_array(u):
        for i in range(1, len(u)):
            old = u.copy()
            u[i] = 0.0
            for j in range(len(u)):
                u[j] += old[j - 1]
        return np.sort(u)

    explanation = zy.compile(keeps_the_old_array, U.copy(), backend="native").explain()
    assert said(explanation, "Arrays copied", "u[i] = 0.0") == "Copies float64[100], 800 bytes."
    assert said(explanation, "Calls back", "np.sort") == "Calls sort."
    assert "There are none" in said(gradient.explain(), "Arrays copied")


def test_only_large_work_is_said_to_be_shared(gradient):
    large = zy.compile(lambda x: np.exp(np.sin(x)), np.zeros(10**6), backend="native")
    assert "np.exp(np.sin(x))" in said(large.explain(), "Threads")
    assert "Nothing is shared" in said(gradient.explain(), "Threads")


def test_what_is_said_to_force_a_compilation_does(monkeypatch):
    def ramp(x, size, scale, name):
        return np.arange(size) * scale + x.sum() + len(name)

    compiled = zy.compile(ramp, U, 3, 2.0, "a", backend="interpreter")
    text = said(compiled.explain(), "What forces")
    assert "x: another shape" in text and "size, name: any other value" in text and "scale: another type" in text
    monkeypatch.setattr("zymase.api.compiled.trace_call", None)
    compiled(2 * U, 3, 5.0, "a")
    for args in [(U[1:], 3, 2.0, "a"), (U, 4, 2.0, "a"), (U, 3, 2, "a"), (U, 3, 2.0, "b")]:
        with pytest.raises(TypeError, match="not callable"):
            compiled(*args)


@pytest.mark.parametrize("engine", ["interpreter", "native", "xla"])
def test_the_engine_is_named_and_both_texts_are_had_on_each(engine):
    compiled = zy.compile(lambda x: np.tanh(x) * 2, U, backend=engine)
    assert said(compiled.explain(), "Engine") == f'Engine {engine}, because backend="{engine}" asks for it.'
    assert_same(zy.hlo_call(U, source=compiled.stablehlo())[0], np.tanh(U) * 2)
    assert "tanh" in compiled.llvm() and compiled.llvm() != compiled.llvm(optimize=False)


def test_the_choice_of_an_engine_has_its_reason():
    explanation = zy.compile(np.sin, zy.to_device(U)).explain()
    assert said(explanation, "Engine") == "Engine xla, because its arrays are on a device."


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags |= {tag, *(name for name, _ in attrs)}

    def handle_data(self, data):
        self.text += data


def test_the_page_has_every_pass_and_escapes_the_users_text(tmp_path):
    def marked(data):
        total = 0.0
        for x in data["<i onclick=f()>"]:  # <script>alert("&amp;")</script>
            total = np.sin(total + x)  # </pre><b>
        return total

    marked.__name__ = "</title><u>"
    explanation = zy.compile(zy.grad(marked), {"<i onclick=f()>": U}).explain()
    explanation.save(tmp_path / "page.html")
    saved, shown = Page((tmp_path / "page.html").read_text(encoding="utf-8")), Page(explanation._repr_html_())
    for page in (saved, shown):
        assert not page.tags & {"script", "i", "b", "u", "onclick"}
        assert '<script>alert("&amp;")</script>' in page.text and "grad(</title><u>)" in page.text
    assert all(name in saved.text for name in ("jvp", "transpose", "simplify", "(reverse): total = np.sin"))
    assert "details" in saved.tags - shown.tags
