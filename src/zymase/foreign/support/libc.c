/* Bodies for the library functions that have no simple rule. They are linked in only where a source calls them. */

#define _GNU_SOURCE
#include <complex.h>
#include <math.h>
#include <stdlib.h>

#define WEAK __attribute__((weak))

static double digamma(double x) {
  double sum = 0;
  if (x < 0) sum = -M_PI / tan(M_PI * x), x = 1 - x;
  for (; x < 16; x++) sum -= 1 / x;
  double s = 1 / (x * x);
  return sum + log(x) - 0.5 / x - s * (1. / 12 - s * (1. / 120 - s * (1. / 252 - s * (1. / 240 - s / 132))));
}

#define PAIR(re, im) __builtin_complex(re, im)
#define RE __real__
#define IM __imag__

#define DEFINE(T, f)                                                                                             \
  T zy_lgamma##f##_slope(T x) { return digamma(x); }                                                             \
  T zy_tgamma##f##_slope(T x) { return tgamma##f(x) * digamma(x); }                                              \
  WEAK T lgamma##f##_r(T x, int* sign) { return *sign = x < 0 && fmod##f(floor##f(x), 2) ? -1 : 1, lgamma##f(x); } \
  WEAK void sincos##f(T x, T* sine, T* cosine) { *sine = sin##f(x), *cosine = cos##f(x); }                       \
  WEAK T modf##f(T x, T* whole) { return x - (*whole = trunc##f(x)); }                                           \
                                                                                                                 \
  static T complex turned##f(T complex z) { return PAIR(-IM z, RE z); }                                          \
  WEAK T cabs##f(T complex z) { return hypot##f(RE z, IM z); }                                                   \
  WEAK T carg##f(T complex z) { return atan2##f(IM z, RE z); }                                                   \
  WEAK T complex cexp##f(T complex z) { return exp##f(RE z) * PAIR(cos##f(IM z), sin##f(IM z)); }                \
  WEAK T complex clog##f(T complex z) { return PAIR(log##f(cabs##f(z)), carg##f(z)); }                           \
  WEAK T complex cpow##f(T complex z, T complex w) { return z == 0 ? w == 0 : cexp##f(w * clog##f(z)); }         \
  WEAK T complex csqrt##f(T complex z) {                                                                         \
    T large = sqrt##f((cabs##f(z) + (RE z < 0 ? -RE z : RE z)) / 2), small = large ? IM z / (2 * large) : 0;     \
    return RE z < 0 ? copysign##f(1, IM z) * PAIR(small, large) : PAIR(large, small);                            \
  }                                                                                                              \
  WEAK T complex csinh##f(T complex z) { return PAIR(sinh##f(RE z) * cos##f(IM z), cosh##f(RE z) * sin##f(IM z)); } \
  WEAK T complex ccosh##f(T complex z) { return PAIR(cosh##f(RE z) * cos##f(IM z), sinh##f(RE z) * sin##f(IM z)); } \
  WEAK T complex ctanh##f(T complex z) {                                                                         \
    T a = tanh##f(RE z), b = tan##f(IM z);                                                                       \
    return PAIR(a, b) / PAIR((T)1, a * b);                                                                       \
  }                                                                                                              \
  WEAK T complex csin##f(T complex z) { return -turned##f(csinh##f(turned##f(z))); }                             \
  WEAK T complex ccos##f(T complex z) { return ccosh##f(turned##f(z)); }                                         \
  WEAK T complex ctan##f(T complex z) { return -turned##f(ctanh##f(turned##f(z))); }                             \
  WEAK T complex casin##f(T complex z) {                                                                         \
    T complex a = csqrt##f(1 - z), b = csqrt##f(1 + z);                                                          \
    return PAIR(atan2##f(RE z, RE a * RE b - IM a * IM b), asinh##f(RE a * IM b - IM a * RE b));                 \
  }                                                                                                              \
  WEAK T complex cacos##f(T complex z) {                                                                         \
    T complex a = csqrt##f(1 - z), b = csqrt##f(1 + z);                                                          \
    return PAIR(2 * atan2##f(RE a, RE b), asinh##f(RE b * IM a - IM b * RE a));                                  \
  }                                                                                                              \
  WEAK T complex cacosh##f(T complex z) {                                                                        \
    T complex a = csqrt##f(z - 1), b = csqrt##f(z + 1);                                                          \
    return PAIR(asinh##f(RE a * RE b + IM a * IM b), 2 * atan2##f(IM a, RE b));                                  \
  }                                                                                                              \
  WEAK T complex catanh##f(T complex z) {                                                                        \
    T x = RE z, y = IM z, real = log1p##f(4 * x / ((1 - x) * (1 - x) + y * y)) / 4;                              \
    return PAIR(real, atan2##f(2 * y, (1 - x) * (1 + x) - y * y) / 2);                                           \
  }                                                                                                              \
  WEAK T complex casinh##f(T complex z) { return -turned##f(casin##f(turned##f(z))); }                           \
  WEAK T complex catan##f(T complex z) { return -turned##f(catanh##f(turned##f(z))); }

/* Before version 19, clang calls these for complex `*` and `/`. They do as later versions do in line. */
#define DEFINE_OPERATORS(T, f, mode)                                                                             \
  WEAK T complex __mul##mode##c3(T a, T b, T c, T d) { return PAIR(a * c - b * d, a * d + b * c); }              \
  WEAK T complex __div##mode##c3(T a, T b, T c, T d) {                                                           \
    if (fabs##f(c) < fabs##f(d)) return PAIR(a * (c / d) + b, b * (c / d) - a) / (c * (c / d) + d);              \
    return PAIR(a + b * (d / c), b - a * (d / c)) / (c + d * (d / c));                                           \
  }

DEFINE(double, )
DEFINE(float, f)
DEFINE(long double, l)

DEFINE_OPERATORS(double, , d)
DEFINE_OPERATORS(float, f, s)
DEFINE_OPERATORS(long double, l, x)

/* A merge sort, which moves whole elements by memcpy alone. */
WEAK void qsort(void* base, size_t count, size_t size, int (*compare)(const void*, const void*)) {
  char *items = base, *merged = malloc(count * size + 1);
  if (!merged) abort();
  for (size_t width = 1; width < count; width *= 2) {
    for (size_t start = 0; start < count; start += 2 * width) {
      size_t middle = start + width < count ? start + width : count;
      size_t end = middle + width < count ? middle + width : count;
      for (size_t a = start, b = middle, k = start; k < end; k++) {
        int is_first = b == end || (a < middle && compare(items + a * size, items + b * size) <= 0);
        __builtin_memcpy(merged + k * size, items + (is_first ? a++ : b++) * size, size);
      }
    }
    __builtin_memcpy(items, merged, count * size);
  }
  free(merged);
}
