#define _GNU_SOURCE
#include <complex.h>
#include <math.h>

#define ALL_OF(f)                                                                                                  \
  (sin##f(a) + cos##f(b) + tan##f(a) + asin##f(a) + 2 * acos##f(a) + atan##f(b) + atan2##f(a, b) + sinh##f(b) +       \
   cosh##f(a) + tanh##f(b) + asinh##f(b) + acosh##f(c) + atanh##f(a) + exp##f(a) + exp2##f(b) + exp10##f(a) +         \
   expm1##f(b) + log##f(c) + log2##f(c) + log10##f(c) + log1p##f(a) + sqrt##f(c) + cbrt##f(b) + pow##f(c, a) +        \
   pow##f(b, 3) + pow##f(2.5, a) + hypot##f(a, b) + erf##f(a) + erfc##f(b) + fabs##f(b) + copysign##f(a, b) +         \
   fmax##f(a, b) + 3 * fmin##f(b, c) + fdim##f(c, a) + fdim##f(a, c) + fmod##f(c * c, a) + remainder##f(5 * c, b) +   \
   fma##f(a, b, c) + ldexp##f(a, n) / 99 + scalbn##f(b, -2) + nextafter##f(a, b) + a * (floor##f(c) + ceil##f(b) +    \
   round##f(a) + trunc##f(b) + rint##f(c) + nearbyint##f(b) + lround##f(c) + logb##f(c) + ilogb##f(c)))

double of_doubles(const double* x, long n) {
  double a = x[0], b = x[1], c = x[2];
  return ALL_OF();
}

double of_floats(const double* x, long n) {
  float a = x[0], b = x[1], c = x[2];
  return ALL_OF(f);
}

double of_long_doubles(const double* x, long n) {
  long double a = x[0], b = x[1], c = x[2], kept[8];
  for (long i = 0; i < n; i++) kept[i] = a * x[i];
  return ALL_OF(l) + kept[n - 1] * kept[n / 2];
}

double special_functions(const double* x, long n) {
  double a = x[0], b = x[1], c = x[2];
  return lgamma(a) + lgamma(b) + tgamma(c) + tgamma(b) + j0(a) + j1(b) + jn(3, c) + y0(a) + y1(c) + yn(2, c);
}

double with_results_by_pointer(const double* x, long n) {
  double sine, cosine, whole = x[4];
  int exponent, quotient;
  sincos(x[0], &sine, &cosine);
  double sum = sine * cosine + frexp(x[2], &exponent) + modf(x[1], &whole) * x[3] + remquo(x[2], x[4], &quotient);
  return sum * exponent + whole + quotient + __builtin_powi(x[1], n);
}

double of_complex_numbers(const double* x, long n) {
  double complex z = x[0] + I * x[1], w = x[3] + I * x[4], sum = z * w + z / w + cexp(z) + clog(w) + cpow(z, w);
  sum += csqrt(z) + csqrt(w) + csqrt(conj(w)) + csin(z) + ccos(w) + ctan(z) + csinh(w) + ccosh(z) + ctanh(w);
  sum += casin(z) + cacos(w) + catan(z) + casinh(w) + cacosh(z) + cacosh(w) + catanh(w);
  return creal(sum) + 2 * cimag(sum) + cabs(z) * carg(w);
}

double of_complex_long_doubles(const double* x, long n) {
  int sign;
  return cabsl(cexpl(x[0] + I * x[1]) + 1) * tgammal(x[2]) + lgamma_r(x[3], &sign) * sign;
}
