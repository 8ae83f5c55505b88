#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <queue>
#include <stdexcept>
#include <string>
#include <tuple>
#include <unordered_map>
#include <valarray>
#include <variant>
#include <vector>

extern "C" double vector_that_grows(const double* x, long n) {
  std::vector<double> v{1.0};
  for (long i = 0; i < n; i++) {
    v.push_back(std::sin(v.back() + x[i]));
    if (x[i] > 0) v.insert(v.begin() + v.size() / 2, v.at(1) * x[i]);
  }
  v.resize(v.size() + 9, v.back());
  v.erase(v.begin());
  std::rotate(v.begin(), v.begin() + 3, v.end());
  return std::inner_product(v.begin(), v.end(), v.rbegin(), 0.0);
}

extern "C" double vectors_of_vectors(const double* x, long n) {
  using Matrix = std::vector<std::vector<double>>;
  Matrix a(n, std::vector<double>(x, x + n));
  for (int step = 0; step < 2; step++) {
    Matrix b;
    for (long i = 0; i < n; i++) {
      b.emplace_back(n);
      for (long j = 0; j < n; j++)
        for (long k = 0; k < n; k++) b[i][j] += std::sin(a[i][k] + i) * a[k][j] / n;
    }
    a = b;
  }
  return a[1][2] * a[n - 1][0];
}

extern "C" double sorts(const double* x, long n) {
  std::vector<double> v;
  std::vector<std::pair<double, int>> pairs;
  for (int i = 0; i < 40; i++) v.push_back(std::sin(x[i % n] * (i + 1))), pairs.emplace_back(v.back(), i);
  std::sort(v.begin(), v.end());
  std::stable_sort(pairs.begin(), pairs.end(), std::greater<>());
  std::nth_element(v.begin(), v.begin() + 5, v.end(), [](double a, double b) { return a * a < b * b; });
  return v[5] * pairs[3].first * pairs[7].second + *std::max_element(v.begin(), v.end());
}

extern "C" double complex_numbers(const double* x, long n) {
  std::array<std::complex<double>, 4> z;
  for (int i = 0; i < n / 2; i++) z[i] = {x[2 * i], x[2 * i + 1]};
  std::complex<double> sum = std::polar(x[0], x[1]);
  for (auto w : z) sum = sum * w / (w + 2.0) + std::exp(w) + std::sqrt(w) * std::log(w) + std::pow(w, 2.5) + std::sin(w);
  return std::abs(sum) + std::arg(sum) + std::norm(z[1]);
}

extern "C" double complex_floats(const double* x, long n) {
  std::vector<std::complex<float>> z;
  for (int i = 0; i < n; i += 2) z.emplace_back(x[i], x[i + 1]);
  std::reverse(z.begin(), z.end());
  return std::accumulate(z.begin(), z.end(), z[0], std::multiplies<>()).real();
}

namespace {
struct Layer {
  virtual ~Layer() = default;
  virtual std::vector<double> apply(const std::vector<double>& in) const = 0;
};
struct Scale : Layer {
  double k;
  explicit Scale(double k) : k(k) {}
  std::vector<double> apply(const std::vector<double>& in) const override {
    auto out = in;
    for (auto& v : out) v *= k;
    return out;
  }
};
struct Squash : Layer {
  std::shared_ptr<Layer> inner;
  explicit Squash(std::shared_ptr<Layer> inner) : inner(inner) {}
  std::vector<double> apply(const std::vector<double>& in) const override {
    auto out = inner->apply(in);
    std::transform(out.begin(), out.end(), out.begin(), [](double v) { return std::tanh(v); });
    return out;
  }
};
}  // namespace

extern "C" double virtual_calls(const double* x, long n) {
  std::vector<std::unique_ptr<Layer>> layers;
  for (long i = 0; i < 4; i++)
    if (x[i] > 0) layers.push_back(std::make_unique<Scale>(x[i]));
    else layers.push_back(std::make_unique<Squash>(std::make_shared<Scale>(x[i])));
  std::vector<double> v(x, x + n);
  for (auto& layer : layers) v = layer->apply(v);
  for (auto& layer : layers)
    if (auto* scale = dynamic_cast<Scale*>(layer.get())) v[0] *= scale->k;
  return std::accumulate(v.begin(), v.end(), 0.0);
}

extern "C" double closures(const double* x, long n) {
  std::vector<std::function<double(double)>> steps;
  for (long i = 0; i < n; i++)
    if (i % 3 == 0) steps.push_back([k = x[i]](double v) { return k * v; });
    else if (i % 3 == 1) steps.push_back([&, i](double v) { return std::sin(v + x[i]); });
    else steps.push_back([big = std::array<double, 6>{x[i], x[0]}](double v) { return v * big[0] + big[1]; });
  double v = 1;
  for (auto& step : steps) v = step(v);
  return v;
}

extern "C" double containers_of_nodes(const double* x, long n) {
  std::map<int, double> tree;
  std::unordered_map<long, double> table;
  std::list<double> chain;
  std::deque<double> queue;
  std::priority_queue<double> heap;
  for (long i = 0; i < n; i++) {
    tree[i * 5 % 6] += x[i], table[i % 3] += x[i] * x[i];
    chain.push_front(x[i]), queue.push_front(x[i] * 2), heap.push(std::sin(x[i]));
  }
  double sum = 0;
  for (auto [key, value] : tree) sum += key * value * table[key % 3];
  heap.pop();
  return sum + chain.back() * queue[2] * heap.top();
}

extern "C" double sum_types(const double* x, long n) {
  std::vector<std::variant<int, double, std::pair<double, double>>> items;
  std::optional<double> last;
  for (long i = 0; i < n; i++)
    if (i % 3 == 0) items.emplace_back(int(i));
    else if (i % 3 == 1) items.emplace_back(x[i]);
    else items.emplace_back(std::pair{x[i], x[i - 2]});
  double sum = 0;
  for (auto item : items) {
    if (auto* v = std::get_if<1>(&item)) last = *v;
    if (auto* p = std::get_if<2>(&item)) sum += p->first * p->second * last.value_or(1);
  }
  std::valarray<double> a(x, n);
  return sum + (std::sin(a) * a).sum();
}

static const std::vector<double> NODES = {0.1, 0.4, 0.9};

extern "C" double static_objects(const double* x, long n) {
  static const std::vector<double> weights(3, std::sqrt(2.0));
  static std::vector<double> work;
  if (n < 3) throw std::invalid_argument("too few: " + std::to_string(n));
  work.assign(x, x + n);
  for (int i = 0; i < 3; i++) work[i] *= weights[i] * std::sin(NODES[i] * work[i + 1]);
  return work[0] * work[1] + work[2];
}

extern "C" double parameters_by_name(const double* x, long n) {
  std::map<std::string, double> named{{"mass", x[0]}, {"a stiffness with a name too long to lie inline", x[1]}};
  named[std::string("mass").substr(0, n)] *= x[2];
  double product = 1;
  for (auto& entry : named) product *= entry.second + entry.first.size();
  return product;
}

struct Term {
  virtual ~Term() = default;
  virtual double at(const std::map<std::string, double>& names) const = 0;
};

struct Name : Term {
  std::string name = "a";
  double at(const std::map<std::string, double>& names) const override { return names.at(name); }
};

struct Pair : Term {
  std::unique_ptr<Term> first, second;
  std::function<double(double, double)> combine;
  double at(const std::map<std::string, double>& names) const override {
    return combine(first->at(names), second->at(names));
  }
};

static std::unique_ptr<Term> term(const double* x, int depth) {
  if (depth <= 0) return std::make_unique<Name>();
  auto pair = std::make_unique<Pair>();
  pair->first = term(x, depth - 1), pair->second = term(x, depth - 2);
  pair->combine = [k = x[depth]](double a, double b) { return std::sin(a * k) + a * b; };
  return pair;
}

extern "C" double tree_of_terms(const double* x, long n) { return term(x, n / 2)->at({{"a", x[0]}}); }
