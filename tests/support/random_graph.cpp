#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/case_list.h"

namespace ingot::testing {
namespace {

using ir::ElementOp;
using ir::ReduceOp;
using ir::Value;

constexpr int64_t kMostElements = 12000;
constexpr int kMostDims = 5;

/// A value with limits on the size of its floats, and on how far a correct device's may lie from the
/// interpreter's. Steps such as comparisons and sorts take only terms without error, so that no graph hinges
/// on a rounding.
struct Term {
  Value value;
  double size = 0;
  double error = 0;
};

/// The relative error that one operation may add, counting both the device's and the interpreter's.
double step_error(DType dtype) {
  switch (dtype) {
    case DType::Float16: return 0x1p-9;
    case DType::BFloat16: return 0x1p-6;
    case DType::Float32: return 0x1p-19;
    case DType::Float64: return 0x1p-48;
    default: return 0;
  }
}

Term rounded(Value value, double size, double error) {
  if (!is_float(value.dtype())) return {value};
  // The floor covers float16's subnormals, and functions that are accurate absolutely.
  return {value, size, error + step_error(value.dtype()) * std::max(size, 0.1)};
}

/// A sum of `count` terms, accumulated in float32 or better.
Term summed(Value value, int64_t count, double size, double error) {
  const auto terms = static_cast<double>(count);
  const double accumulation = (value.dtype() == kF64 ? 0x1p-52 : 0x1p-23) * terms;
  return rounded(value, terms * size, terms * (error + size * accumulation));
}

double product_error(const Term& a, const Term& b) {
  return a.size * b.error + b.size * a.error + a.error * b.error;
}

class GraphGrower {
 public:
  GraphGrower(Sample& sample, bool with_float64)
      : sample_(sample), random_(sample.random), with_float64_(with_float64) {}

  void grow() {
    terms_.push_back(fresh(any_dtype(), any_shape()));
    for (int steps = static_cast<int>(random_.between(2, 14)); steps > 0; --steps) {
      const Term next = step(random_.one_in(4) ? any_term() : terms_.back());
      // A term whose limits have grown loose would hide real faults.
      const bool is_telling = next.size < 2000 && next.error < 0.25;
      const bool is_small = next.value.element_count() <= kMostElements && next.value.rank() <= kMostDims;
      if (is_telling && is_small) terms_.push_back(next);
    }
    for (std::size_t i = 1; i < terms_.size(); ++i) {
      if (random_.one_in(8)) sample_.expect(terms_[i].value, {.absolute = terms_[i].error});
    }
    sample_.expect(terms_.back().value, {.absolute = terms_.back().error});
  }

 private:
  Term step(const Term x) {
    using Step = Term (GraphGrower::*)(const Term&);
    const Step chosen = random_.pick<Step>(
        {&GraphGrower::unary,   &GraphGrower::unary,    &GraphGrower::binary,    &GraphGrower::binary,
         &GraphGrower::binary,  &GraphGrower::choose,   &GraphGrower::convert,   &GraphGrower::reshape,
         &GraphGrower::reshape, &GraphGrower::permute,  &GraphGrower::permute,   &GraphGrower::slice,
         &GraphGrower::repeat,  &GraphGrower::pad,      &GraphGrower::window,    &GraphGrower::concat,
         &GraphGrower::reduce,  &GraphGrower::reduce,   &GraphGrower::normalise, &GraphGrower::scan,
         &GraphGrower::sort,    &GraphGrower::gather,   &GraphGrower::scatter,   &GraphGrower::matmul,
         &GraphGrower::matmul,  &GraphGrower::convolve, &GraphGrower::attend,    &GraphGrower::remember});
    if (x.value.rank() == 0) return like(x, ir::reshape(x.value, {1}));
    return (this->*chosen)(x);
  }

  DType any_dtype() {
    const DType dtype = random_.one_in(3) ? kComputableTypes[random_.below(kComputableTypes.size())]
                                          : random_.pick({kF32, kF32, kF32, kF16});
    return dtype == kF64 && !with_float64_ ? kF32 : dtype;
  }
  int64_t any_extent() {
    return random_.pick<int64_t>({1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 32, 33, 64, 70});
  }
  Shape any_shape() {
    Shape shape(random_.between(1, 4));
    do {
      for (int64_t& extent : shape) extent = any_extent();
    } while (element_count(shape) > kMostElements / 3);
    return shape;
  }
  int any_dim(const Term& x) { return random_.below(x.value.rank()); }
  Term any_term() { return terms_[random_.below(static_cast<int64_t>(terms_.size()))]; }
  static Term like(const Term& x, Value value) { return {value, x.size, x.error}; }
  static Term either(const Term& a, const Term& b, Value value) {
    return {value, std::max(a.size, b.size), std::max(a.error, b.error)};
  }

  /// Eighths, which every float type holds, and which give ties.
  Term fresh(DType dtype, const Shape& shape) {
    ir::Array data = sample_.noise(dtype, shape);
    for (int64_t i = 0, count = is_float(dtype) ? element_count(shape) : 0; i < count; ++i) {
      data.set(i, static_cast<double>(random_.between(-8, 8)) / 8);
    }
    const bool is_weight = !terms_.empty() && random_.one_in(2);
    return {is_weight ? sample_.weight(std::move(data)) : sample_.input(std::move(data)),
            is_float(dtype) ? 1.0 : 0.0};
  }

  /// A term of the same dtype that broadcasts to `x`: an earlier one if there is any.
  Term partner(const Term& x) {
    for (int attempt = 0; attempt < 4; ++attempt) {
      const Term other = any_term();
      if (other.value == x.value || other.value.dtype() != x.value.dtype()) continue;
      if (other.value.element_count() == x.value.element_count())
        return like(other, ir::reshape(other.value, x.value.shape()));
    }
    Shape shape = x.value.shape();
    for (int64_t& extent : shape) extent = random_.one_in(3) ? 1 : extent;
    return fresh(x.value.dtype(), shape);
  }

  Term unary(const Term& x) {
    const auto of_x = [&](ElementOp op) { return ir::apply(op, {x.value}); };
    if (x.value.dtype() == DType::Bool) return {of_x(ElementOp::Not)};
    if (!is_float(x.value.dtype()))
      return {of_x(random_.pick({ElementOp::Neg, ElementOp::Abs, ElementOp::Not}))};
    switch (random_.below(6)) {
      case 0: return like(x, of_x(random_.pick({ElementOp::Neg, ElementOp::Abs})));
      case 1: return like(x, relu(x.value));
      case 2:
        return x.error == 0 ? Term{of_x(random_.pick({ElementOp::Floor, ElementOp::Round})), x.size + 1} : x;
      case 3: return rounded(of_x(ElementOp::Exp), std::exp(x.size), std::exp(x.size + x.error) * x.error);
      case 4: {
        const Term shifted = rounded(of_x(ElementOp::Abs) + 1, x.size + 1, x.error);
        const ElementOp op = random_.pick({ElementOp::Sqrt, ElementOp::Rsqrt, ElementOp::Log});
        return rounded(ir::apply(op, {shifted.value}), std::sqrt(shifted.size), shifted.error);
      }
      default:
        return rounded(of_x(random_.pick({ElementOp::Tanh, ElementOp::Sigmoid, ElementOp::Erf})), 1,
                       1.2 * x.error);
    }
  }

  Term binary(const Term& x) {
    const Term y = partner(x);
    const auto of_both = [&](ElementOp op) { return ir::apply(op, {x.value, y.value}); };
    const ElementOp bitwise = random_.pick({ElementOp::And, ElementOp::Or, ElementOp::Xor});
    if (x.value.dtype() == DType::Bool) return {of_both(bitwise)};
    switch (random_.below(5)) {
      case 0: return either(x, y, of_both(random_.pick({ElementOp::Min, ElementOp::Max})));
      case 1: return rounded(x.value * y.value, x.size * y.size, product_error(x, y));
      case 2:
        if (is_float(x.value.dtype())) return rounded(x.value / 3, x.size / 3, x.error / 3);
        return {of_both(random_.pick(
            {bitwise, ElementOp::Div, ElementOp::Rem, ElementOp::ShiftLeft, ElementOp::ShiftRight}))};
      default:
        return rounded(of_both(random_.pick({ElementOp::Add, ElementOp::Sub})), x.size + y.size,
                       x.error + y.error);
    }
  }

  Term choose(const Term& x) {
    const Term y = partner(x);
    const ElementOp op = random_.pick({ElementOp::Eq, ElementOp::Ne, ElementOp::Lt, ElementOp::Le});
    const auto position = [&] { return ir::iota(sample_.graph, x.value.shape(), any_dim(x)); };
    const bool compares_values = x.error == 0 && y.error == 0 && !random_.one_in(3);
    const Value condition =
        compares_values ? ir::apply(op, {x.value, y.value}) : ir::apply(op, {position(), position()});
    return random_.one_in(4) ? Term{condition} : either(x, y, ir::select(condition, x.value, y.value));
  }

  Term convert(const Term& x) {
    const DType from = x.value.dtype();
    const DType to = any_dtype();
    if (!is_float(to)) return x.error == 0 ? Term{ir::cast(x.value, to)} : x;
    if (is_float(from)) return rounded(ir::cast(x.value, to), x.size, x.error);
    if (from == DType::Bool) return {ir::cast(x.value, to), 1};
    return {ir::cast(ir::apply(ElementOp::Rem, {x.value, ir::full_like(x.value, 3)}), to), 2};
  }

  Term reshape(const Term& x) {
    Shape shape(random_.between(1, 4), 1);
    int64_t rest = x.value.element_count();
    for (int64_t factor = 2; rest > 1; ++factor) {
      for (; rest % factor == 0; rest /= factor)
        shape[random_.below(static_cast<int64_t>(shape.size()))] *= factor;
    }
    return like(x, ir::reshape(x.value, shape));
  }

  Term permute(const Term& x) {
    std::vector<int> order(x.value.rank());
    std::iota(order.begin(), order.end(), 0);
    for (int i = 1; i < x.value.rank(); ++i) std::swap(order[i], order[random_.below(i + 1)]);
    return like(x, ir::permute(x.value, order));
  }

  Term slice(const Term& x) {
    const int dim = any_dim(x);
    const auto step = random_.pick<int64_t>({1, 1, 1, 2, 3, -1, -2});
    const int64_t start = random_.below(x.value.size(dim));
    const int64_t most = (step > 0 ? x.value.size(dim) - 1 - start : Size(start)) / std::abs(step) + 1;
    return like(x, ir::slice(x.value, dim, start, random_.between((most + 1) / 2, most), step));
  }

  Term repeat(const Term& x) {
    Shape shape = x.value.shape();
    const int dim = random_.below(x.value.rank() + 1);
    shape.insert(shape.begin() + dim, 1);
    const Value widened = ir::reshape(x.value, shape);
    shape[dim] = random_.between(2, 5);
    return like(x, ir::expand(widened, shape));
  }

  Term pad(const Term& x) {
    Shape before(x.value.rank());
    Shape after(x.value.rank());
    for (int dim = 0; dim < x.value.rank(); ++dim) {
      if (random_.one_in(2)) continue;
      before[dim] = random_.between(x.value.size(dim) > 1 ? -1 : 0, 3);
      after[dim] = random_.between(0, 3);
    }
    return {ir::pad(x.value, before, after, random_.below(2)), std::max(x.size, 1.0), x.error};
  }

  Term window(const Term& x) {
    const int dim = any_dim(x);
    const int64_t dilation = random_.between(1, 2);
    const int64_t size = random_.between(1, std::min<int64_t>(4, (x.value.size(dim) - 1) / dilation + 1));
    return like(x, ir::window(x.value, dim, size, random_.between(1, 3), dilation));
  }

  Term concat(const Term& x) {
    const int dim = any_dim(x);
    Shape shape = x.value.shape();
    const Term same = partner(x);
    shape[dim] = random_.between(1, 9);
    const Term other = fresh(x.value.dtype(), shape);
    std::vector<Value> pieces{x.value, other.value};
    if (random_.one_in(2)) pieces.insert(pieces.begin(), ir::expand(same.value, x.value.shape()));
    return either(either(x, same, x.value), other, ir::concat(pieces, dim));
  }

  ReduceOp any_reduction(DType dtype) {
    if (dtype == DType::Bool || random_.one_in(3)) return random_.pick({ReduceOp::Min, ReduceOp::Max});
    return is_float(dtype) ? ReduceOp::Sum : random_.pick({ReduceOp::Sum, ReduceOp::Product});
  }

  Term reduce(const Term& x) {
    const ReduceOp op = any_reduction(x.value.dtype());
    std::vector<int> dims{any_dim(x)};
    if (random_.one_in(3)) dims.push_back(any_dim(x));
    const Value total = ir::reduce(op, x.value, dims);
    return op == ReduceOp::Sum
               ? summed(total, x.value.element_count() / total.element_count(), x.size, x.error)
               : like(x, total);
  }

  Term normalise(const Term& x) {
    if (!is_float(x.value.dtype())) return x;
    const int dim = any_dim(x);
    const int64_t count = x.value.size(dim);
    if (random_.one_in(2)) {
      const double shift = 2 * (x.error + step_error(kF32) * x.size);
      return rounded(ir::softmax(x.value, dim), 1,
                     std::expm1(shift) + step_error(kF32) * static_cast<double>(count));
    }
    const Term sum = summed(ir::reduce(ReduceOp::Sum, x.value, {dim}), count, x.size, x.error);
    const Term mean = rounded(sum.value / count, x.size, sum.error / static_cast<double>(count));
    return sum.size < 2000 ? rounded(x.value - mean.value, 2 * x.size, x.error + mean.error) : x;
  }

  Term scan(const Term& x) {
    const ReduceOp op = any_reduction(x.value.dtype());
    const int dim = any_dim(x);
    const Value running = ir::scan(op, x.value, dim);
    return op == ReduceOp::Sum ? summed(running, x.value.size(dim), x.size, x.error) : like(x, running);
  }

  /// Indices of `shape` that take `chosen` along `dim` and pass through the other dims.
  std::vector<Value> along(const Shape& shape, int dim, Value chosen) {
    std::vector<Value> indices(shape.size(), chosen);
    for (int other = 0; other < shape.size(); ++other) {
      if (other != dim) indices[other] = ir::iota(sample_.graph, shape, other);
    }
    return indices;
  }

  Term sort(const Term& x) {
    if (x.error != 0) return x;
    const int dim = any_dim(x);
    const Value order = ir::argsort(x.value, dim, random_.one_in(2));
    return random_.one_in(2) ? Term{order} : like(x, ir::gather(x.value, along(x.value.shape(), dim, order)));
  }

  Term gather(const Term& x) {
    const int dim = any_dim(x);
    Shape shape = x.value.shape();
    shape[dim] = random_.between(1, 9);
    Shape varying = random_.one_in(2) ? shape : Shape(shape.size(), 1);
    varying[dim] = shape[dim];
    return like(x, ir::gather(x.value, along(shape, dim, sample_.indices(varying, x.value.size(dim)))));
  }

  /// Overwrites distinct slices of `base` with slices of `x`, which has the same shape.
  Value overwrite(Value base, Value x, int dim) {
    const int64_t extent = base.size(dim);
    Shape shape = base.shape();
    Shape varying(shape.size(), 1);
    shape[dim] = varying[dim] = random_.between(1, extent);
    std::vector<Scalar> places(shape[dim]);
    int64_t place = random_.below(extent);
    for (Scalar& entry : places) entry = place++ % extent;
    return ir::scatter(base, ir::slice(x, dim, 0, shape[dim]),
                       along(shape, dim, sample_.input_of(kI64, varying, places)));
  }

  Term scatter(const Term& x) {
    const int dim = any_dim(x);
    const Shape shape = x.value.shape();
    const Term y = partner(x);
    const Value base = ir::expand(y.value, shape);
    if (random_.one_in(2)) return either(x, y, overwrite(base, x.value, dim));
    const ReduceOp op = any_reduction(x.value.dtype());
    const Term result =
        either(x, y, ir::scatter(base, x.value, along(shape, dim, sample_.indices(shape, shape[dim])), op));
    if (op != ReduceOp::Sum) return result;
    // Half precision may round after each update.
    const double each = step_error(x.value.dtype()) * result.size * static_cast<double>(shape[dim] + 1);
    return summed(result.value, shape[dim] + 1, result.size, result.error + each);
  }

  Term remember(const Term& x) {
    const Value state = sample_.state(x.value.dtype(), x.value.shape());
    const Value next = random_.one_in(2) ? x.value : overwrite(state, x.value, any_dim(x));
    sample_.update(state, next, {.absolute = x.error});
    return {random_.one_in(3) ? state : next, std::max(x.size, 1.0), x.error};
  }

  Term matmul(const Term& x) {
    if (x.value.rank() < 2 || x.value.dtype() == DType::Bool) return x;
    Shape shape = random_.one_in(3) ? x.value.shape() : Sizes{0, x.value.size(-1)};
    shape[shape.size() - 2] = any_extent();
    if (element_count(shape) > kMostElements) return x;
    const Term y = random_.one_in(5) ? x : fresh(x.value.dtype(), shape);
    const Value product =
        random_.one_in(4) ? ir::matmul_transposed(y.value, x.value) : ir::matmul_transposed(x.value, y.value);
    return summed(product, x.value.size(-1), x.size * y.size, product_error(x, y));
  }

  Term convolve(const Term& x) {
    if (x.value.rank() < 3 || x.value.dtype() == DType::Bool) return x;
    const int64_t channels = x.value.size(1);
    ir::op::Conv geometry{.groups = random_.pick<int64_t>({1, 1, channels, std::gcd<int64_t>(channels, 6)})};
    const int64_t outputs = geometry.groups == 1 ? any_extent() : geometry.groups * random_.between(1, 2);
    Shape shape{outputs, channels / geometry.groups};
    for (int dim = 2; dim < x.value.rank(); ++dim) {
      geometry.stride.push_back(random_.between(1, 2));
      geometry.padding.push_back(random_.between(0, 2));
      geometry.dilation.push_back(random_.pick({1, 1, 2}));
      const int64_t most =
          (x.value.size(dim) + 2 * geometry.padding.back() - 1) / geometry.dilation.back() + 1;
      shape.push_back(random_.between(1, std::min<int64_t>(most, 3)));
    }
    if (element_count(shape) > kMostElements) return x;
    const Term weight = fresh(x.value.dtype(), shape);
    return summed(ir::conv(x.value, weight.value, geometry), element_count(shape) / outputs, x.size, x.error);
  }

  /// With `x` as the values.
  Term attend(const Term& x) {
    const DType dtype = x.value.dtype();
    if (x.value.rank() < 2 || !is_float(dtype)) return x;
    const int64_t keys = x.value.size(-2);
    const int64_t queries = random_.pick<int64_t>({1, 1, 2, 5, 17});
    Shape shape = x.value.shape();
    shape.back() = random_.pick<int64_t>({3, 8, 16, 32});
    if (element_count(shape) / keys * std::max(keys, queries) > kMostElements) return x;
    const Term key = fresh(dtype, shape);
    shape[shape.size() - 2] = queries;
    const Term query = fresh(dtype, shape);
    const Value visible =
        ir::apply(ElementOp::Le, {ir::iota(sample_.graph, {keys}, 0),
                                  ir::iota(sample_.graph, {queries, 1}, 0) + random_.below(keys + 1)});
    const Value zero = ir::full(sample_.graph, {kF32, {}}, 0);
    const Value bias = ir::select(visible, zero, ir::full_like(zero, lowest_value(kF32)));
    const Value keep = ir::full(sample_.graph, {DType::Bool, {}}, true);
    const Value result = ir::attention(query.value, key.value, x.value, keep, bias, {0.25, false});
    return rounded(result, x.size,
                   x.error + x.size * (step_error(dtype) + step_error(kF32) * static_cast<double>(keys + 8)));
  }

  Sample& sample_;
  Random& random_;
  bool with_float64_;
  std::vector<Term> terms_;
};

}  // namespace

void build_random_graph(Sample& sample, bool with_float64) { GraphGrower(sample, with_float64).grow(); }

}  // namespace ingot::testing
