#include "ops/indices.h"

#include <bit>
#include <utility>

namespace ingot::ops {
namespace {

/// An integer as `base + offset`, where the offset is known.
std::pair<Value, Size> split_known_offset(Value number) {
  Size offset = 0;
  const auto small_size = [&](Value operand) {
    const std::optional<Size> size = uniform_size(operand);
    const bool is_small = size && size->lowest() > -kMaxElements && size->highest() < kMaxElements &&
                          offset.lowest() > -kMaxElements && offset.highest() < kMaxElements;
    return is_small ? size : std::nullopt;
  };
  while (const auto* apply = number.node().as<ir::op::Elementwise>()) {
    const bool adds = apply->op == ElementOp::Add;
    if (!adds && apply->op != ElementOp::Sub) break;
    if (const auto right = small_size(number.operand(1))) {
      offset += adds ? *right : -*right;
      number = number.operand(0);
    } else if (const auto left = small_size(number.operand(0)); left && adds) {
      offset += *left;
      number = number.operand(1);
    } else {
      break;
    }
  }
  return {number, offset};
}

}  // namespace

Value host_table(ir::Graph& graph, TensorType type, const std::function<Scalar(int64_t)>& element) {
  const int64_t count = type.element_count();
  if (count > kMaxTableSize)
    fail_unsupported("it needs a table of {} entries; the limit is {}", count, kMaxTableSize);
  std::vector<std::byte> bytes(type.byte_count());
  const std::size_t size = size_of(type.dtype);
  for (int64_t i = 0; i < count; ++i) element(i).store(type.dtype, &bytes[i * size]);
  return constant(graph, ir::Weight::own(std::move(type), std::move(bytes)));
}

Value as_index(Value index) {
  if (category_of(index.dtype()) != 1 && index.element_count() > 0) {
    fail("indices must be integers, not {}", name_of(index.dtype()));
  }
  return cast(index, DType::Int64);
}

Value wrap_index(Value index, Size extent) {
  return index.node().is<ir::op::Iota>() ? index : where(index < 0, index + extent, index);
}

std::optional<Size> known_distance(Value start, Value end) {
  const auto [start_base, start_offset] = split_known_offset(start);
  const auto [end_base, end_offset] = split_known_offset(end);
  if (start_base == end_base) return end_offset - start_offset;
  return std::nullopt;
}

std::vector<Value> indices_replacing(Value x, int dim, Value index) {
  const Sizes after = extents(x, dim + 1, x.rank());
  const Sizes shape = joined(joined(extents(x, 0, dim), index.shape()), after);
  std::vector<Value> indices;
  for (int other = 0; other < x.rank(); ++other) {
    if (other == dim) {
      indices.push_back(expand(reshape(index, joined(index.shape(), Sizes(after.size(), 1))), shape));
    } else {
      indices.push_back(iota(*x.graph, shape, other < dim ? other : other + index.rank() - 1));
    }
  }
  return indices;
}

std::vector<Value> indices_along(int dim, Value index) {
  std::vector<Value> indices;
  for (int other = 0; other < index.rank(); ++other) {
    indices.push_back(other == dim ? index : iota(*index.graph, index.shape(), other));
  }
  return indices;
}

Value insertion_points(Context& context, Value sorted, Value values, bool after_equal) {
  expect_rank("the sorted tensor", sorted, 1, kMaxRank);
  const int last = sorted.rank() - 1;
  if (last > 0 && (values.rank() != sorted.rank() || extents(values, 0, last) != extents(sorted, 0, last))) {
    fail("the rows of {} and {} do not match", to_string(sorted.type()), to_string(values.type()));
  }
  // A binary search, with one gather for each halving.
  const Size length = sorted.size(last);
  Value passed = full(context.graph(), {DType::Int64, values.shape()}, 0);
  for (std::uint64_t step = std::bit_floor<std::uint64_t>(length.highest()); step > 0; step /= 2) {
    const Value next = passed + step;
    const Value index = minimum(next, length) - 1;
    const Value element = context.gather(sorted, last == 0 ? std::vector{index} : indices_along(last, index));
    passed = where((next <= length) & ~(after_equal ? element > values : element >= values), next, passed);
  }
  return passed;
}

Value linear_positions(ir::Graph& graph, const Sizes& shape) {
  return reshape(counter(graph, element_count(shape)), shape);
}

}  // namespace ingot::ops
