"""Functions that keep something from one call to the next, or that touch the world outside."""

import gc

import numpy as np
import pytest

import zymase as zy
from tests.foreign.support import library_fixture

SOURCE = r"""
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double remembers(double x) {
  static double* seen;
  static int count;
  seen = realloc(seen, ++count * sizeof *seen);
  seen[count - 1] = x;
  return x * seen[0] * count;
}
long ticket(void) {
  static long* last;
  if (!last) last = calloc(1, sizeof *last);
  return ++*last;
}

double cached(double x) { static double key = -1, y; if (x != key) key = x, y = exp(x); return y; }
double cached_nearly(double x) { static double key, y; if (fabs(x - key) > 1e-12) key = x, y = exp(x); return y; }
double cached_by_bytes(double x) { static double key[4], y; double own[4] = {x};
  if (memcmp(own, key, 8 * (int)x)) memcpy(key, own, sizeof own), y = exp(x);
  return y;
}
double cached_in_order(double x) {
  static struct entry { double key, y; struct entry* next; }* first;
  struct entry** at = &first;
  while (*at && (*at)->key < x) at = &(*at)->next;
  if (!*at || x < (*at)->key) {
    struct entry* fresh = malloc(sizeof *fresh);
    *fresh = (struct entry){x, exp(x), *at}, *at = fresh;
  }
  return (*at)->y;
}
double starts_warm(double x) {
  static double root = 1;
  for (double old = 0; fabs(root - old) > 1e-14;) old = root, root = (root + x / root) / 2;
  return root;
}

double seeded(double x) { return srand(1), x * rand(); }
double seeded_once(double x) { static int done; if (!done++) srand(1); return x * rand(); }
double logs(double x, const char* path) {
  FILE* file = fopen(path, "w");
  fprintf(file, "x is "), fwrite(&x, 8, 1, file), fclose(file);
  return x * x;
}

static const double* data;
void use(const double* x) { data = x; }
double weighted(double k) { return k * data[1]; }

void set_elsewhere(double);
void set(double x) { set_elsewhere(x); }
long handle(void) { return (long)calloc(1, 8); }
void add(long box, double x) { *(double*)box += x; }
double content(long box) { return *(double*)box; }
"""

lib = library_fixture(SOURCE)


def test_function_that_remembers_its_calls_through_pointers_has_no_derivative(lib):
    for _ in range(2):
        with pytest.raises(zy.ZymaseError, match="depend on its earlier calls"):
            zy.grad(lib.remembers)(2.0)


def test_equal_calls_of_a_function_that_remembers_are_all_made(lib):
    first = lib.ticket()
    assert zy.jit(lambda: (lib.ticket(), lib.ticket(), sum(lib.ticket() for _ in range(20))))()[:2] == (
        first + 1,
        first + 2,
    )
    assert lib.ticket() == first + 23


@pytest.mark.parametrize("name", ["cached", "cached_nearly", "cached_by_bytes"])
def test_cache_has_a_derivative_only_where_it_misses(lib, name):
    gradient = zy.grad(getattr(lib, name))
    assert gradient(2.0) == pytest.approx(np.exp(2))
    with pytest.raises(zy.ZymaseError, match="as in a cache"):
        gradient(2.0)


def test_cache_on_the_heap_has_no_derivative(lib, backend):
    with pytest.raises(zy.ZymaseError, match="depend on its earlier calls"):
        zy.grad(lib.cached_in_order, backend=backend)(2.0)


def test_iteration_may_start_from_its_last_result(lib):
    gradient = zy.grad(lib.starts_warm)
    np.testing.assert_allclose([gradient(4.0), gradient(4.0)], 0.25)


def test_random_numbers_must_repeat(lib):
    assert zy.grad(lib.seeded)(2.0) == lib.seeded(1.0)
    lib.seeded_once(1.0)
    with pytest.raises(zy.ZymaseError, match="rand gives other results"):
        zy.grad(lib.seeded_once)(2.0)


def test_derivative_leaves_the_files_that_the_value_wrote(lib, tmp_path):
    assert zy.grad(lib.logs)(3.0, np.frombuffer(bytes(tmp_path / "log") + b"\0", np.uint8)) == 6
    assert (tmp_path / "log").read_bytes() == b"x is " + np.float64(3).tobytes()


def test_array_whose_address_is_kept_stays_alive(lib):
    lib.use(np.full(100_000, 3.0))
    gc.collect()
    assert zy.grad(lib.weighted)(2.0) == 3
    with pytest.raises(zy.ZymaseError, match="keeps the address"):
        lib.use(np.ones(4)[::2])
    with pytest.raises(zy.ZymaseError, match="keeps the address"):
        zy.jit(lambda x: lib.use(x + 1))(np.ones(2))


def test_derivative_may_not_leave_through_a_function_that_gives_nothing(lib):
    with pytest.raises(zy.ZymaseError, match="set_elsewhere has no body"):
        zy.grad(lambda x: (lib.set(x), lib.weighted(1.0))[1])(2.0)


def test_handles_work_in_compiled_code(lib):
    def fill(x):
        first, second = lib.handle(), lib.handle()
        lib.add(first, x)
        lib.add(first, x)
        return lib.content(first) + lib.content(second)

    assert zy.jit(fill)(2.0) == 4
    with pytest.raises(zy.ZymaseError, match="as an integer"):
        zy.grad(fill)(2.0)


def test_functions_share_what_one_of_them_has_allocated():
    source = """
    #include <stdlib.h>
    static double* table;
    static double (*law)(double);
    static double square(double x) { return x * x; }
    static double cube(double x) { return x * x * x; }
    void start(double k) { free(table), table = malloc(8), *table = k, law = k > 2 ? cube : square; }
    double f(double x) { return *table * law(x); }
    """
    lib = zy.foreign_library(source, "c")
    lib.start(2.0)
    assert (lib.f(3.0), zy.grad(lib.f)(3.0)) == (18, 12)
    lib.start(3.0)
    assert zy.grad(lib.f)(2.0) == 36
    with pytest.raises(zy.ZymaseError, match="changed the library's variables"):
        zy.grad(lambda x: (lib.f(x), lib.start(1.0))[0])(2.0)
    with pytest.raises(zy.ZymaseError, match="start has no derivative"):
        zy.grad(lambda k: (lib.start(k), lib.f(2.0))[1])(2.0)


def test_constructors_run_by_priority():
    source = """
    static volatile double k = 1;
    __attribute__((constructor)) static void second(void) { k *= 10; }
    __attribute__((constructor(200))) static void first(void) { k += 2; }
    double f(double x) { return k * x; }"""
    assert zy.grad(zy.foreign_library(source, "c").f)(1.0) == 30
