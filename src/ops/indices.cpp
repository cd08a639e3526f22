#include "ops/indices.h"

#include <bit>
#include <utility>

namespace ingot::ops {
namespace {

/// An integer as `base + offset`, where the offset is known and wraps.
std::pair<Value, std::uint64_t> split_known_offset(Value number) {
  std::uint64_t offset = 0;
  while (const auto* apply = number.node().as<ir::op::Elementwise>()) {
    const bool adds = apply->op == ElementOp::Add;
    if (!adds && apply->op != ElementOp::Sub) break;
    if (const auto right = uniform_value(number.operand(1))) {
      const auto amount = static_cast<std::uint64_t>(right->to_int());
      offset += adds ? amount : -amount;
      number = number.operand(0);
    } else if (const auto left = uniform_value(number.operand(0)); left && adds) {
      offset += left->to_int();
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

Value wrap_index(Value index, int64_t extent) {
  return index.node().is<ir::op::Iota>() ? index : where(index < 0, index + extent, index);
}

std::optional<int64_t> known_distance(Value start, Value end) {
  const auto [start_base, start_offset] = split_known_offset(start);
  const auto [end_base, end_offset] = split_known_offset(end);
  if (start_base == end_base) return static_cast<int64_t>(end_offset - start_offset);
  return std::nullopt;
}

std::vector<Value> indices_replacing(Value x, int dim, Value index) {
  const Shape after = extents(x, dim + 1, x.rank());
  const Shape shape = joined(joined(extents(x, 0, dim), index.shape()), after);
  std::vector<Value> indices;
  for (int other = 0; other < x.rank(); ++other) {
    if (other == dim) {
      indices.push_back(expand(reshape(index, joined(index.shape(), Shape(after.size(), 1))), shape));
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
  const int64_t length = sorted.size(last);
  Value passed = full(context.graph(), {DType::Int64, values.shape()}, 0);
  for (std::uint64_t step = std::bit_floor<std::uint64_t>(length); step > 0; step /= 2) {
    const Value next = passed + step;
    const Value index = minimum(next, length) - 1;
    const Value element = context.gather(sorted, last == 0 ? std::vector{index} : indices_along(last, index));
    passed = where((next <= length) & ~(after_equal ? element > values : element >= values), next, passed);
  }
  return passed;
}

Value linear_positions(ir::Graph& graph, const Shape& shape) {
  return reshape(counter(graph, element_count(shape)), shape);
}

}  // namespace ingot::ops
