#include <algorithm>

#include "ops/table.h"

namespace ingot::ops {
namespace {

enum class PadMode : std::uint8_t { Reflect, Replicate, Circular };

struct PadAmounts {
  Sizes before;
  Sizes after;
};

/// PyTorch lists pairs of amounts from the last dim backwards.
PadAmounts pad_amounts(Value x, const Sizes& pairs) {
  if (pairs.size() % 2 != 0 || pairs.size() / 2 > x.rank()) {
    fail("{} is no padding for {}", to_string(pairs), to_string(x.type()));
  }
  PadAmounts amounts{Sizes(x.rank()), Sizes(x.rank())};
  for (std::size_t pair = 0; pair < pairs.size() / 2; ++pair) {
    const int dim = x.rank() - 1 - static_cast<int>(pair);
    amounts.before[dim] = bounded("the padding", pairs[2 * pair], -x.size(dim));
    amounts.after[dim] = bounded("the padding", pairs[2 * pair + 1], -x.size(dim));
  }
  return amounts;
}

Value pad_with_constant(Value x, const Sizes& pairs, std::optional<Operand> given_fill) {
  const auto [before, after] = pad_amounts(x, pairs);
  if (!given_fill) return pad(x, before, after, 0);
  const Value fill = given_fill->to(x.dtype());
  if (const auto known = uniform_value(fill)) return pad(x, before, after, *known);
  return where(pad(full(*x.graph, {DType::Bool, x.shape()}, true), before, after, false),
               pad(x, before, after, 0), fill);
}

template <PadMode mode>
Value pad_from_edges(Context& context, Value x, const Sizes& pairs) {
  const auto [before, after] = pad_amounts(x, pairs);
  Sizes shape = x.shape();
  for (int dim = 0; dim < x.rank(); ++dim) shape[dim] += before[dim] + after[dim];
  Values indices;
  for (int dim = 0; dim < x.rank(); ++dim) {
    const Size last = x.size(dim) - 1;
    const Value position = shifted(iota(context.graph(), shape, dim), -before[dim]);
    if (before[dim] <= 0 && after[dim] <= 0) {
      indices.push_back(position);
    } else if (mode == PadMode::Replicate) {
      indices.push_back(clamp(position, 0, last));
    } else if (mode == PadMode::Circular) {
      // What a negative amount crops does not come round again.
      const Size first = std::max<Size>(-before[dim], 0);
      const Size period = x.size(dim) - first + std::min<Size>(after[dim], 0);
      indices.push_back(shifted(floor_modulo(shifted(position, -first), full_like(position, period)), first));
    } else {
      if (before[dim] > last || after[dim] > last)
        fail("a reflection must be shorter than dim {} of {}", dim, to_string(x.type()));
      indices.push_back(last - abs(last - abs(position)));
    }
  }
  return context.gather(x, indices);
}

Value pad_in_mode(Context& context, Value x, const Sizes& pairs, std::string_view mode,
                  std::optional<Operand> fill) {
  if (mode == "constant") return pad_with_constant(x, pairs, fill);
  if (mode == "reflect") return pad_from_edges<PadMode::Reflect>(context, x, pairs);
  if (mode == "replicate") return pad_from_edges<PadMode::Replicate>(context, x, pairs);
  if (mode == "circular") return pad_from_edges<PadMode::Circular>(context, x, pairs);
  fail("'{}' is not a padding mode", mode);
}

}  // namespace

void add_padding_operators(Table& table) {
  table.add("constant_pad_nd", pad_with_constant);
  table.add("reflection_pad1d reflection_pad2d reflection_pad3d", pad_from_edges<PadMode::Reflect>);
  table.add("replication_pad1d replication_pad2d replication_pad3d", pad_from_edges<PadMode::Replicate>);
  table.add("pad", pad_in_mode);
}

}  // namespace ingot::ops
