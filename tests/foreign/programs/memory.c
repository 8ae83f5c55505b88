#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double overwrites_what_it_read(const double* x, long n) {
  double *h = calloc(n, sizeof *h), *g = malloc(n * sizeof *g), sum = 0;
  for (int t = 0; t < n; t++) {
    for (long i = 0; i < n; i++) {
      double dot = x[t];
      for (long j = 0; j < n; j++) dot += x[(i + j) % n] * h[j];
      g[i] = tanh(dot / 3);
    }
    memcpy(h, g, n * sizeof *h);
  }
  for (long i = 0; i < n; i++) sum += h[i] * h[i];
  free(g), free(h);
  return sum;
}

double swaps_buffers(const double* x, long n) {
  double *u = malloc(n * 8), *v = malloc(n * 8);
  memcpy(u, x, n * 8);
  for (int t = 0; t < n + 1; t++) {
    for (long i = 0; i < n; i++) {
      v[i] = 0;
      for (long j = 0; j < n; j++) v[i] += 0.1 * u[j] * sin(u[i] + j);
    }
    double* w = u;
    u = v, v = w;
  }
  double result = u[0] * u[n - 1] + v[2];
  free(u), free(v);
  return result * 1e3;
}

double elimination_in_place(const double* x, long n) {
  double** a = malloc(n * sizeof *a);
  for (long i = 0; i < n; i++) {
    a[i] = malloc(n * sizeof **a);
    for (long j = 0; j < n; j++) a[i][j] = sin(x[i] * (j + 1) + x[j] * x[j] * i);
  }
  double determinant = 1;
  for (long k = 0; k < n; k++) {
    long pivot = k;
    for (long i = k; i < n; i++) pivot = fabs(a[i][k]) > fabs(a[pivot][k]) ? i : pivot;
    double* row = a[k];
    a[k] = a[pivot], a[pivot] = row, determinant *= a[k][k];
    for (long i = k + 1; i < n; i++)
      for (long j = n - 1; j >= k; j--) a[i][j] -= a[i][k] / a[k][k] * a[k][j];
  }
  for (long i = 0; i < n; i++) free(a[i]);
  free(a);
  return determinant;
}

double stencils(const double* x, long n) {
  double u[40], next[40] = {0}, sum = 0;
  for (long i = 0; i < 5 * n; i++) u[i] = sin(x[i % n] + i);
  for (long t = 0; t < n / 2; t++) {
    for (long i = 3; i < 5 * n - 3; i++) next[i] = u[i] + x[t] * (u[i - 3] * u[i + 3] - u[i + 1]) / 9;
    for (long i = 5 * n - 3; i > 3; i -= 2) u[i] = next[i - 4] - sin(next[i + 2]) + next[i - 1] * next[i];
  }
  for (long i = 0; i < 5 * n; i++) sum += u[i];
  return sum;
}

struct node { int key; double value; struct node *left, *right; };
static struct node* insert(struct node* at, double value) {
  if (!at) return at = calloc(1, sizeof *at), at->value = value, at;
  if (value < at->value) at->left = insert(at->left, value * 1.01); else at->right = insert(at->right, value * 0.99);
  return at->key++, at;
}
static double fold(struct node* at) {
  if (!at) return 1;
  double result = sin(fold(at->left) * at->value) + at->key * fold(at->right);
  free(at);
  return result;
}
double search_tree(const double* x, long n) {
  struct node* root = 0;
  for (long i = 0; i < n; i++) root = insert(root, x[i]);
  return fold(root);
}

double shifts_in_both_directions(const double* x, long n) {
  double a[16], sum = 0;
  memset(a, 0, sizeof a);
  memcpy(a + 2, x, n * 8);
  for (long k = 1; k < n / 2; k++) {
    memmove(a + k, a, (16 - k) * 8);
    a[k] *= a[k + 5];
    memmove(a, a + 1, n * 8);
    memset(a + n + k, 0, 8 * k);
    for (int i = 0; i < 16; i++) sum += a[i] * a[i] * (i + 1);
  }
  return sum;
}

struct particle { char alive; float charge; double position[3]; int id; double* home; };
double records_with_floats_and_pointers(const double* x, long n) {
  struct particle *all = malloc(n * sizeof *all), moved[8];
  double homes[8], sum = 0;
  for (long i = 0; i < n; i++) {
    homes[i] = x[i] * x[i];
    all[i] = (struct particle){x[i] > 0, x[i], {x[i], x[(i + 1) % n], 1}, i, homes + i};
  }
  for (long i = 0; i < n; i++) moved[i] = all[(i * 3) % n];
  for (long i = 0; i < n; i++)
    sum += moved[i].position[0] * moved[i].position[1] * *moved[i].home + moved[i].charge * all[i].charge * moved[i].id;
  free(all);
  return sum;
}

struct tagged { int kind; union { double number; double* pointer; long count; } as; };
double tagged_unions(const double* x, long n) {
  struct tagged values[8], copies[8];
  double kept[8], sum = 0;
  for (long i = 0; i < n; i++) {
    values[i].kind = i % 3, kept[i] = sin(x[i]);
    if (i % 3 == 0) values[i].as.number = x[i];
    else if (i % 3 == 1) values[i].as.pointer = kept + i;
    else values[i].as.count = i;
  }
  for (long i = 0; i < n; i++) copies[i] = values[n - 1 - i];
  for (long i = 0; i < n; i++) {
    struct tagged* v = i % 2 ? copies + i : values + i;
    sum += x[i] * (v->kind == 0 ? v->as.number : v->kind == 1 ? *v->as.pointer : v->as.count);
  }
  return sum;
}

struct stack { int count; double* spare; double items[12]; };
static void push(struct stack* s, double v) { s->items[s->count++] = v; }
double array_in_a_struct(const double* x, long n) {
  double spare = x[1];
  struct stack stacks[2] = {{0, &spare}};
  for (long i = 0; i < n; i++) push(stacks, x[i] * (i ? stacks->items[i - 1] : 1));
  stacks[1] = stacks[0];
  struct stack* s = stacks + (x[0] > 0);
  while (s->count > 1) s->count--, s->items[s->count - 1] += sin(s->items[s->count]) * *s->spare;
  return s->items[0] + stacks->items[3];
}

static _Thread_local double scratch[32];
static const double WEIGHTS[] = {0.5, 1.5, -2, 3, 1, 2, 4, 8};
static double gain = 2;
double global_variables(const double* x, long n) {
  double sum = 0;
  gain = x[0] * x[1];
  for (long i = 0; i < n; i++) scratch[i] = gain * x[i];
  for (long i = 0; i < n; i++) {
    const double* source = i % 3 == 0 ? WEIGHTS : i % 3 == 1 ? scratch : x;
    sum += source[i] * source[n - 1 - i] * x[i];
  }
  return sum;
}

static const double* context;
static double from_context(long k) { return k ? context[k] * cos(from_context(k - 1)) : 1; }
double sets_a_global_pointer(const double* x, long n) { return context = x, from_context(n - 1); }
double sets_the_same_pointer(const double* x, long n) { return context = x + 1, from_context(n - 2); }

double buffer_kept_between_calls(const double* x, long n) {
  static double* buffer;
  static long size;
  if (size < n) buffer = realloc(buffer, (size = n) * sizeof *buffer);
  for (long i = 0; i < n; i++) buffer[i] = x[i] * (i ? cos(buffer[i - 1]) : 1);
  return buffer[n - 1] * buffer[2];
}

double table_made_on_first_use(const double* x, long n) {
  static double* table;
  static int is_made;
  if (!is_made) table = malloc(8 * n);
  double sum = 0;
  for (long i = 0; i < n; i++) {
    if (!is_made) table[i] = cos(i);
    for (long j = 0; j <= i; j++)
      for (long k = 0; k < n; k++) sum += table[j] * x[k] * x[i];
  }
  return is_made = 1, sum;
}

double nearly_fills_the_stack(const double* x, long n) {
  double large[600000];
  for (long i = 0; i < n; i++) large[i * 70000] = x[i] * x[0];
  return large[(n - 1) * 70000] * large[n / 2 * 70000];
}

static char* bump(char** cursor, size_t size) {
  char* start = (char*)(((uintptr_t)*cursor + 31) & ~(uintptr_t)31);
  return *cursor = start + size, start;
}
double own_allocator(const double* x, long n) {
  char *pool = malloc(1000), *cursor = pool;
  int* order = (int*)bump(&cursor, n * sizeof(int));
  double *a = (double*)bump(&cursor, n * 8), sum = 0;
  for (long i = 0; i < n; i++) order[i] = (i * 5) % n, a[i] = exp(x[i]);
  for (long i = 0; i < n; i++) sum += a[order[i]] * a[i];
  free(pool);
  return sum;
}

static int ascending(const void* a, const void* b) { return (*(double*)a > *(double*)b) - (*(double*)a < *(double*)b); }
double sorts_with_qsort(const double* x, long n) {
  double* sorted = memcpy(malloc(n * 8), x, n * 8);
  qsort(sorted, n, 8, ascending);
  double result = sorted[1] * sorted[n / 2] * x[0] + sorted[n - 1];
  free(sorted);
  return result;
}

double arrays_of_variable_length(const double* x, long n) {
  double sum = 0;
  for (long k = 1; k <= n; k++) {
    double a[k][2];
    for (long i = 0; i < k; i++) a[i][0] = x[i] + sum / 9, a[i][1] = sin(a[i][0]);
    for (long i = 0; i < k; i++) sum += a[i][0] * a[k - 1 - i][1];
  }
  return sum;
}

static void swap_bytes(void* a, void* b, size_t size) {
  for (unsigned char *p = a, *q = b, t; size--; p++, q++) t = *p, *p = *q, *q = t;
}
static void copy_bytes(void* to, const void* from, size_t size) {
  for (size_t k = 0; k < size; k++) ((char*)to)[k] = ((const char*)from)[k];
}
double moves_floats_byte_by_byte(const double* x, long n) {
  double a[8], b[8];
  copy_bytes(a, x, n * 8);
  copy_bytes(b, a, n * 8);
  swap_bytes(a, a + n / 2, n * 3);
  double sum = 0;
  for (long i = 0; i < n; i++) sum += a[i] * b[n - 1 - i] * x[i];
  return sum;
}

double packed_wire_format(const double* x, long n) {
  unsigned char wire[128], *at = wire;
  for (long i = 0; i < n; i++) *at++ = i, memcpy(at, x + i, 8), at += 8;
  double sum = 0, v;
  for (at = wire; at < wire + 9 * n; at += 9) memcpy(&v, at + 1, 8), sum += *at * v * v;
  return sum;
}

double records_with_names_and_counts(const double* x, long n) {
  struct record { size_t count; char name[16]; double values[12]; } a = {0}, b[2];
  strcpy(a.name, n > 3 ? "first" : "second");
  for (long i = 0; i < n; i++) a.values[a.count++] = x[i] * x[0], b[i % 2] = a;
  for (long i = 0; i < 2; i++) b[i].count = b[i].count * 3 / n, snprintf(b[i].name, 16, "%.*f", (int)i, x[i]);
  return b[0].values[b[n % 2].count] * strlen(b[1].name) * strlen(a.name);
}

typedef struct { int is_link; union { const double* link; double number; }; } operand;
static double worth(operand a) { return a.is_link ? *a.link : a.number; }
static operand larger(operand a, operand b, int depth) {
  if (!depth) return a;
  operand c = larger(b, a, depth - 1), d = larger(a, b, depth - 1);
  return worth(c) > worth(d) ? c : depth % 2 ? d : a;
}

double unions_in_registers(const double* x, long n) {
  operand all[8];
  for (long i = 0; i < n; i++) all[i] = i % 3 ? (operand){0, .number = i % 3 == 1 ? sin(x[i]) : 2.5} : (operand){1, {x + i}};
  return worth(larger(all[1], all[n - 2], n / 3)) * worth(larger(all[n / 4], all[4], n / 3)) * worth(all[n - 1]);
}

double doubles_stored_as_pointers(const double* x, long n) {
  void *boxes[8], *box;
  double sum = 0, v;
  for (long i = 0; i < n; i++) v = sin(x[i]), memcpy(&box, &v, 8), boxes[i] = box;
  for (long i = 0; i < n; i++) box = boxes[3 * i % n], memcpy(&v, &box, 8), sum += v * i;
  return sum;
}

double flexible_array_member(const double* x, long n) {
  struct { size_t count, room; double items[]; }* list = calloc(1, sizeof *list);
  for (long i = 0; i < n; i++) {
    if (list->count == list->room) list->room = 3 * list->room + 1, list = realloc(list, sizeof *list + 8 * list->room);
    list->items[list->count] = x[i] * (i ? sin(list->items[list->count / 2]) : 1), list->count++;
  }
  double last = list->items[list->count - 1];
  return free(list), last;
}

double ring_with_an_index_that_wraps(const double* x, long n) {
  double ring[256] = {0};
  unsigned char at = 0;
  for (long k = 0; k < 12 * n; k++) ring[at] += x[k % n], at += 3;
  return ring[2] * ring[5];
}
