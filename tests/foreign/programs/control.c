#include <assert.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

double newton_until_converged(const double* x, long n) {
  double sum = 0;
  for (long i = 0; i < n; i++) {
    double root = 1, target = 1 + x[i] * x[i];
    while (fabs(root * root * root - target) > 1e-14) root -= (root * root * root - target) / (3 * root * root);
    sum += root * x[0];
  }
  return sum;
}

double leaves_loops_early(const double* x, long n) {
  double product = 1;
  for (long i = 0; i < n; i++) {
    if (x[i] < -1) continue;
    for (long j = i; j < n; j++) {
      product *= 1 + 0.1 * sin(x[i] * x[j]);
      if (x[j] > 2) break;
      if (i == 5 && x[j] < 0) return product * x[j];
      if (i == 3 && j == 5) goto next;
    }
    product += x[i];
  next:;
  }
  return product;
}

double jumps_into_a_loop(const double* x, long n) {
  double a = x[0], b = x[1];
  long i = 0;
  if (x[2] > 0) goto middle;
  while (i < n) {
    a = sin(a) * x[i] + b;
  middle:
    b = cos(b * a) + x[i++];
    if (b > 5) b = exp(-b);
  }
  return a * b;
}

double state_machine(const double* x, long n) {
  double v = 1;
  for (long i = 0, state = 0; i < 3 * n; i++) {
    switch (state) {
      case 0: v *= x[i % n]; state = v > 0 ? 1 : 2; break;
      case 1: v = sin(v) + x[i % n];  // It falls through.
      case 2: v += cos(v); state = 3 + (i & 1); break;
      case 3: v = tanh(v); state = 0; break;
      default: v -= x[0] * x[i % n]; state = 1;
    }
  }
  return v;
}

double swaps_and_counts_down(const double* x, long n) {
  double a = x[0], b = x[1], c = x[2];
  for (int i = n - 1; i >= 0; i -= 2) {
    double t = a;
    a = b, b = c, c = t * x[i] + a * b;
  }
  for (unsigned char k = 250; k != 3; k++) a += sin(c + k) * b;
  for (const double *p = x, *q = x + n - 1; p < q; p++, q--) a += *p * *q * c;
  return a;
}

static double odd(const double* x, long n, double carried);
static double even(const double* x, long n, double carried) { return n ? sin(odd(x + 1, n - 1, carried * *x)) * *x : carried; }
static double odd(const double* x, long n, double carried) {
  double local[3] = {carried, *x, 1};
  if (n <= 0) return carried;
  for (long k = 0; k < n; k++) local[k % 3] *= cos(local[(k + 1) % 3]);
  return even(local, 1, local[1]) + even(x + 1, n - 1, local[0]) * local[2];
}
double mutual_recursion(const double* x, long n) { return even(x, n - 1, 0.5); }

static void transform(double* re, long n, long stride, double* out) {
  if (n == 1) { *out = *re; return; }
  transform(re, n / 2, 2 * stride, out);
  transform(re + stride, n / 2, 2 * stride, out + n / 2);
  for (long k = 0; k < n / 2; k++) {
    double a = out[k], b = out[k + n / 2];
    out[k] = a + a * b, out[k + n / 2] = a - sin(b);
  }
}
double recursion_in_place(const double* x, long n) {
  double in[n], out[n], sum = 0;
  for (long i = 0; i < n; i++) in[i] = x[i];
  transform(in, n, 1, out);
  for (long i = 0; i < n; i++) sum += out[i] * in[i];
  return sum;
}

static double square(double v) { return v * v; }
static double integrate(double (*f)(double), double a, double b, int depth) {
  return depth ? integrate(f, a, (a + b) / 2, depth - 1) + integrate(f, (a + b) / 2, b, depth - 1) : f((a + b) / 2) * (b - a);
}
double pointer_to_function(const double* x, long n) {
  return integrate(x[0] > 0 ? exp : square, x[0], x[1], 3) * integrate(x[1] > 0 ? atan : square, x[2], x[n - 1], 2);
}

double guards_singular_points(const double* x, long n) {
  assert(n > 2);
  double sum = 0;
  for (long i = 0; i < n; i++) {
    double p = x[i] > 0 ? x[i] : 0;
    sum += (p > 0 ? p * log(p) : 0) + (x[i] > 0 ? sqrt(x[i]) : x[i]) + (p != 0 ? x[0] / p : 0) + fmax(sqrt(p), 0.1);
  }
  return sum;
}

double loops_that_never_run(const double* x, long n) {
  double sum = x[0];
  for (long i = 0; i < n; i++)
    for (long j = 3; j < i; j++)
      for (long k = j; k < n - 4; k++) sum = sum * 0.9 + x[i] * x[j] * x[k] * sin(sum);
  return sum;
}

double special_cases_of_parameters(const double* x, long n) {
  double power = x[0], scale = x[1];
  if (power == 0.7 && scale == -1.3) return power * scale * x[2];
  return power * scale * x[2] + 0 * sin(power);
}

static double weighted_sum(int count, ...) {
  va_list rest;
  va_start(rest, count);
  double sum = 0;
  while (count--) sum = sin(sum) + va_arg(rest, double), sum *= *va_arg(rest, const double*);
  va_end(rest);
  return sum;
}

static void complain(const char* format, ...) {
  va_list rest;
  va_start(rest, format), vfprintf(stderr, format, rest), va_end(rest);
}

double variadic_functions(const double* x, long n) {
  if (n > 100) complain("%ld values from %g", n, x[0]);
  return weighted_sum(n / 4, x[0], x + 1, x[2], x + 3) * weighted_sum(1, 2.0, x + 4);
}

static int logged(const char* format, ...) {
  va_list rest;
  va_start(rest, format);
  int count = vfprintf(stderr, format, rest);
  return va_end(rest), count;
}

double results_of_printing(const double* x, long n) {
  if (fputc('>', stderr) != '>' || fputs("> ", stderr) == EOF || puts("") <= 0) return 0;
  return x[0] * printf("%ld %.1f", n, x[1]) + x[2] * fprintf(stderr, "%5ld", n) + x[3] * logged("%3ld\n", n);
}
