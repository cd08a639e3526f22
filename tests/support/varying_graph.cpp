#include "support/varying_graph.h"

#include <array>
#include <map>

namespace ingot::testing {
namespace {

using ir::ElementOp;
using ir::ReduceOp;
using ir::Value;

class VaryingGraphBuilder {
 public:
  VaryingGraphBuilder(Sample& sample, std::uint64_t seed, Size n, Size m)
      : sample_(sample), choose_(seed), weights_(seed), n_(n), m_(m) {}

  void build() {
    Value x = input(
        choose_.pick<Sizes>({{n_, 8}, {m_, n_}, {m_, 6, n_}, {2, n_, 16}, {n_, m_, 4}, {2 * n_ + 1, 3}}));
    if (choose_.one_in(8)) sample_.expect(ir::argsort(x, choose_.below(x.rank()), false));
    for (int steps = static_cast<int>(choose_.between(2, 7)); steps > 0; --steps) {
      x = choose_.one_in(2) ? rearranged(x) : computed(x);
      if (choose_.one_in(4)) sample_.expect(x, kTolerance);
    }
    sample_.expect(x, kTolerance);
  }

 private:
  static constexpr Tolerance kTolerance{1e-4, 1e-4, 1e-4};

  Value input(const Sizes& shape) {
    sample_.inputs.push_back(sample_.noise(DType::Float32, shape.traced()));
    return ir::input(sample_.graph, {DType::Float32, shape});
  }
  static bool is_small(Value x) { return x.element_count().highest() <= 1 << 14; }
  static Value bounded(Value x) { return ir::apply(ElementOp::Tanh, {x}); }

  Value rearranged(Value x) {
    const int dim = choose_.below(x.rank());
    const Size extent = x.size(dim);
    Sizes shape = x.shape();
    Sizes before(x.rank());
    Sizes after(x.rank());
    const int64_t amount = choose_.between(1, 3);
    switch (choose_.below(10)) {
      case 0: return ir::transpose(x, dim, x.rank() - 1);
      case 1:
        if (dim == 0 || x.rank() == 2) return ir::reshape(x, Sizes(shape.rbegin(), shape.rend()));
        shape[dim - 1] *= extent;
        shape.erase(shape.begin() + dim);
        return ir::reshape(x, shape);
      case 2:
        if (x.rank() > 3 || extent % 2 != 0) return x;
        shape[dim] = 2;
        shape.insert(shape.begin() + dim + amount % 2, extent / 2);
        return ir::reshape(x, shape);
      case 3:
        return extent > amount ? ir::slice(x, dim, amount, ceil_div(extent - amount, amount), amount) : x;
      case 4: return ir::slice(x, dim, extent - 1, extent, -1);
      case 5:
        before[dim] = amount;
        after[dim] = choose_.one_in(2) ? round_up(extent, 8) - extent : Size(1);
        return ir::pad(x, before, after, choose_.pick({0.0, 0.5}));
      case 6:
        if (!is_small(x)) return x;
        shape[dim] = choose_.pick<Size>({m_, 3, extent});
        return ir::concat(std::array{x, input(shape)}, dim);
      case 7:
        if (extent < 3) return x;
        return ir::reshape(ir::reduce(ReduceOp::Sum, ir::window(x, dim, 3, amount), {x.rank()}),
                           with(shape, dim, (extent - 3) / amount + 1));
      case 8: return ir::slice(x, dim, extent / 2, extent - extent / 2);
      default: return rolled(x, dim, amount);
    }
  }

  static Sizes with(Sizes shape, int dim, Size extent) {
    shape[dim] = extent;
    return shape;
  }

  Value rolled(Value x, int dim, int64_t shift) {
    std::vector<Value> indices;
    for (int other = 0; other < x.rank(); ++other)
      indices.push_back(ir::iota(sample_.graph, x.shape(), other));
    indices[dim] =
        ir::apply(ElementOp::Rem, {indices[dim] + shift, ir::full_like(indices[dim], x.size(dim))});
    return choose_.one_in(2) ? ir::gather(x, indices)
                             : ir::scatter(x, bounded(x), indices,
                                           choose_.one_in(2) ? std::optional(ReduceOp::Sum) : std::nullopt);
  }

  Value computed(Value x) {
    const int dim = choose_.below(x.rank());
    const bool is_squarable = x.size(-2).highest() * x.element_count().highest() <= 1 << 21;
    switch (choose_.below(9)) {
      case 0: return x * input(with(x.shape(), dim, 1));
      case 1: return x - ir::reduce(ReduceOp::Sum, x, {dim}) / x.size(dim);
      case 2: return bounded(ir::reduce(ReduceOp::Sum, x, {dim}));
      case 3: return ir::softmax(x, dim);
      case 4: return bounded(ir::scan(ReduceOp::Sum, x, dim) * 0.125);
      case 5: return x + ir::cast(ir::iota(sample_.graph, x.shape(), dim), DType::Float32) / x.size(dim);
      case 6: {
        const int64_t columns = choose_.pick({3, 8, 20});
        const Value right = x.size(-1).is_constant()
                                ? sample_.weight(weights_.noise(DType::Float32, {columns, x.size(-1)}))
                                : input({columns, x.size(-1)});
        return is_small(x) ? bounded(ir::matmul_transposed(x, right) * 0.25) : x;
      }
      case 7:
        return is_squarable && x.size(-1).highest() >= 4 ? bounded(ir::matmul_transposed(x, x) * 0.25) : x;
      default: {
        if (!is_squarable || !x.size(-1).is_constant()) return x;
        const Sizes scores{x.size(-2), x.size(-2)};
        const Value sees = ir::apply(
            ElementOp::Le, {ir::iota(sample_.graph, scores, 1), ir::iota(sample_.graph, scores, 0)});
        const Value zero = ir::full(sample_.graph, {DType::Float32, {}}, 0);
        const Value bias = ir::select(sees, zero, ir::full_like(zero, lowest_value(DType::Float32)));
        return ir::attention(x, x, bounded(x), ir::full(sample_.graph, {DType::Bool, {}}, true), bias,
                             {0.25, false});
      }
    }
  }

  Sample& sample_;
  Random choose_;
  /// For its random numbers, which must not depend on how many the inputs took.
  Sample weights_;
  Size n_;
  Size m_;
};

}  // namespace

ir::Graph with_symbols(const ir::Graph& graph, SizeTrace& trace, Random& random) {
  std::map<int64_t, Size> of_prime;
  const auto factor_for = [&](int64_t prime) {
    const auto [entry, is_new] = of_prime.try_emplace(prime, prime);
    // Extents hold many twos, which a wider range would raise to huge powers.
    if (is_new && (prime == 2 ? random.one_in(4) : !random.one_in(4)))
      entry->second = trace.add_symbol(
          prime, prime == 2 ? SymbolRange{2, 3} : SymbolRange{prime - 1, prime + random.between(0, prime)});
    return entry->second;
  };
  const auto symbolic = [&](ValueType type) {
    for (Size& extent : type.shape) {
      int64_t rest = extent;
      for (int64_t prime = 2; rest > 1; ++prime) {
        for (; rest % prime == 0; rest /= prime) extent = extent / prime * factor_for(prime);
      }
    }
    return type;
  };
  ir::Graph result;
  result.states = graph.states;
  for (const ValueType& type : graph.inputs) result.inputs.push_back(symbolic(type));
  std::vector<Value> copies;
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    ir::Node node = graph[id];
    if (!node.is<ir::op::Constant, ir::op::State>()) node.type = symbolic(node.type);
    std::vector<Value> operands;
    for (const ir::NodeId operand : node.operands) operands.push_back(copies[operand]);
    copies.push_back(ir::rebuild(result, node, operands));
  }
  for (const ir::NodeId id : graph.outputs) result.outputs.push_back(copies[id].id);
  for (std::size_t i = 0; i < graph.states.size(); ++i)
    result.next_states.push_back(ir::reshape(copies[graph.next_states[i]], graph.states[i].shape).id);
  return result;
}

void build_varying_graph(Sample& sample, std::uint64_t seed, Size n, Size m) {
  VaryingGraphBuilder(sample, seed, n, m).build();
}

}  // namespace ingot::testing
