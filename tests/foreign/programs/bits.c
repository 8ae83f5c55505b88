#include <math.h>
#include <stdint.h>
#include <string.h>

static const uint64_t SIGN = 1ULL << 63, MANTISSA = (1ULL << 52) - 1;
static uint64_t bits(double v) { uint64_t u; memcpy(&u, &v, 8); return u; }
static double real(uint64_t u) { double v; memcpy(&v, &u, 8); return v; }

double signs(const double* x, long n) {
  double sum = 0;
  for (long i = 0; i < n; i++) {
    uint64_t u = bits(x[i]), other = bits(x[(i + 1) % n]) & SIGN;
    sum += real(u & ~SIGN) * x[i] + 2 * real(u ^ SIGN) + 3 * real(u | SIGN) + 5 * real((u & ~SIGN) | other);
    sum += 7 * real(u ^ other) * x[0] + real(u ^ (uint64_t)i << 63) + real(u << 1 >> 1) + real(u + SIGN);
  }
  return sum;
}

double selection_by_masks(const double* x, long n) {
  double sum = 0;
  for (long i = 0; i + 1 < n; i++) {
    uint64_t a = bits(x[i] * x[i]), b = bits(sin(x[i + 1])), mask = (int64_t)bits(x[i]) >> 63;
    volatile uint64_t hidden = -(uint64_t)(i % 2);
    uint64_t unknown = hidden;
    sum += real((a & mask) | (b & ~mask)) * real(a ^ ((a ^ b) & unknown)) + real(b & unknown);
  }
  return sum;
}

double exponent_arithmetic(const double* x, long n) {
  double sum = 0;
  for (long i = 0; i < n; i++) {
    uint64_t u = bits(x[i]);
    double mantissa = real((u & MANTISSA) | bits(1.0)), exponent = (int)(u >> 52 & 0x7ff) - 1023;
    sum += log(mantissa) + exponent * x[0] + real(u + ((uint64_t)i << 52)) - real(u - (3ULL << 52));
    sum += (double)(u & MANTISSA) * 0x1p-52 + real((uint64_t)(1023 + i) << 52) * x[i];
  }
  return sum;
}

double high_and_low_words(const double* x, long n) {
  double sum = 0;
  for (long i = 0; i < n; i++) {
    union { double d; struct { uint32_t low, high; } words; } u = {x[i]};
    u.words.high = (u.words.high & 0x000fffff) | 0x40000000;
    sum += u.d * u.d;
  }
  return sum;
}

double exponential_by_rounding(const double* x, long n) {
  double sum = 0;
  for (long i = 0; i < n; i++) {
    double shifted = x[i] * 1.4426950408889634 + 0x1.8p52, rest = x[i] - (shifted - 0x1.8p52) * 0.6931471805599453;
    sum += real(bits(1 + rest * (1 + rest / 2)) + (bits(shifted) << 52)) + (int32_t)bits(shifted) * x[0];
    sum += x[1] * ((9 * x[i] + copysign(0x1p52, x[i])) - copysign(0x1p52, x[i]));
  }
  return sum;
}

double largest_as_an_integer(const double* x, long n) {
  uint64_t largest = 0;
  for (long i = 0; i < n; i++) largest = (bits(x[i]) & ~SIGN) > largest ? bits(x[i]) & ~SIGN : largest;
  return real(largest) * x[0];
}

double inverse_root_in_float(const double* x, long n) {
  float sum = 0;
  for (long i = 0; i < n; i++) {
    union { float f; uint32_t u; } v = {x[i] * x[i] + 1.1};
    float half = v.f / 2;
    v.u = 0x5f3759df - (v.u >> 1);
    sum += v.f + v.f * (1.5f - half * v.f * v.f);
  }
  return sum;
}

double copied_as_integers(const double* x, long n) {
  uint64_t words[8], hash = 0;
  for (long i = 0; i < n; i++) words[i] = bits(x[i] * x[0]), hash = hash * 31 + words[i];
  for (long i = 0; i < n; i++)
    for (long j = i; j && (int64_t)words[j] < (int64_t)words[j - 1]; j--) {
      uint64_t t = words[j];
      words[j] = words[j - 1], words[j - 1] = t;
    }
  double sum = hash == 12345;
  for (long i = 0; i < n; i++) words[i] ^= SIGN, sum += (i + 1) * sin(real(words[i]));
  return sum;
}

struct boxed { uint64_t bits; uint32_t single; int tag; };
double boxed_in_members_with_a_float(const double* x, long n) {
  struct boxed boxes[8];
  for (long i = 0; i < n; i++) {
    float single = x[i] * x[0];
    boxes[i].bits = bits(sin(x[i])), boxes[i].tag = i;
    memcpy(&boxes[i].single, &single, 4);
  }
  boxes[n / 2].bits = 0;
  double sum = 0;
  for (long i = 0; i < n; i++) {
    union { uint32_t u; float f; } v = {boxes[n - 1 - i].single};
    sum += real(boxes[i].bits) * v.f * boxes[i].tag;
  }
  return sum;
}

struct pair { float a, b; };
struct mixed { float value; int index; };
static struct pair turn(struct pair p, long n) { return n ? turn((struct pair){p.b, p.a * 0.9f}, n - 1) : p; }
static struct mixed best(const double* x, long n) {
  if (n == 1) return (struct mixed){*x, 0};
  struct mixed a = best(x, n / 2), b = best(x + n / 2, n - n / 2);
  return a.value > b.value ? (struct mixed){a.value * b.value, a.index} : (struct mixed){b.value - a.value, b.index + 1};
}
double pairs_of_floats_in_registers(const double* x, long n) {
  struct pair pairs[4], kept;
  for (int i = 0; i < n / 2; i++) pairs[i] = turn((struct pair){x[2 * i], x[2 * i + 1]}, i);
  kept = pairs[n % 3], pairs[n % 3] = pairs[n % 7], pairs[n % 7] = kept;
  struct mixed m = best(x, n);
  return pairs[1].a * pairs[2].b + pairs[3].a + m.value * (m.index + 1);
}

typedef double four __attribute__((vector_size(32)));
typedef int64_t mask __attribute__((vector_size(32)));
double vector_types(const double* x, long n) {
  four sum = {1, 2, 3, 4}, v;
  for (long i = 0; i + 4 <= n; i++) {
    memcpy(&v, x + i, sizeof v);
    mask is_less = v < sum / 4;
    sum += (four)((mask)(v * v) & is_less) + __builtin_shufflevector(v, sum, 3, 0, 5, 2) * v / 3;
    sum[i % 4] *= v[(i + 1) % 4];
  }
  return sum[0] * sum[1] + sum[2] - sum[3];
}

double logarithm_and_exponential_by_conversion(const double* x, long n) {
  double sum = 0;
  for (long i = 0; i < n; i++) {
    int64_t word;
    memcpy(&word, x + i, 8);
    sum += (double)word * 0x1p-62 + real((int64_t)(x[i] * 0x1p52) + bits(1.0));
  }
  return sum;
}

double sign_of_a_product(const double* x, long n) {
  union { double real; uint64_t bits; } a = {x[0]}, b = {x[1]}, c = {x[2] * x[3]};
  c.bits ^= (a.bits ^ b.bits) & 1ULL << 63;
  return c.real;
}
