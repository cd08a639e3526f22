#include "gpu/writers/visible_keys.h"

#include "gpu/writers/lanes.h"

namespace ingot::gpu {

VisibleKeys::VisibleKeys(Emitter& emitter, const TilePlace& place, int rows) : code_(emitter.code()) {
  using ir::ReduceOp;
  const schedule::Kernel& kernel = emitter.kernel();
  const auto& attention = kernel.as<schedule::Attention>();
  const Size count = kernel.extents[kKey];
  const Value keys = code_.convert(Type::Int, code_.size(count));
  if (attention.spans.first == kNoExpr) {
    const schedule::Expr& bias = kernel.body[attention.bias];
    const bool is_unbiased = bias.kind == schedule::Expr::Kind::Literal && bias.literal.to_double() == 0;
    first = unbiased_first = 0;
    end = keys;
    unbiased_end = is_unbiased ? keys : 0;
    return;
  }

  const std::array partials{
      Partial{first = code_.variable("first_key", keys), DType::Int32, ReduceOp::Min},
      Partial{end = code_.variable("key_end", 1), DType::Int32, ReduceOp::Max},
      Partial{unbiased_first = code_.variable("unbiased", 0), DType::Int32, ReduceOp::Max},
      Partial{unbiased_end = code_.variable("biased", keys), DType::Int32, ReduceOp::Min}};
  const int lanes = emitter.context().device().subgroup_size;
  const Index lane = emitter.declare_index(code_.thread() % lanes, lanes);
  for (int top = 0; top < rows; top += lanes) {
    const Emitter::Guarded row =
        emitter.clamp(place.row_tile * rows + (lane + top) % rows, kernel.extents[kRow]);
    schedule::Substitution point = emitter.at({{kBatch, place.batch}, {kRow, row.index}});
    const std::vector<Value> found =
        emitter.values(std::array{point(attention.spans.first), point(attention.spans.end),
                                  point(attention.spans.first), point(attention.spans.unbiased_end)});
    code_.when(emitter.value(row.valid), [&] {
      for (std::size_t i = 0; i < partials.size(); ++i) partials[i].fold_in(code_, found[i]);
    });
  }
  combine_lanes(emitter, {lanes, lanes, 1}, partials);
}

VisibleKeys::VisibleKeys(Builder& code, Value words)
    : first(unpack(code, DType::Int32, words, 0)),
      end(unpack(code, DType::Int32, words, 1)),
      unbiased_first(unpack(code, DType::Int32, words, 2)),
      unbiased_end(unpack(code, DType::Int32, words, 3)),
      code_(code) {}

Steps VisibleKeys::steps(int keys) const {
  const Value last = code_.let("last_step", (end - 1) / keys);
  const Value start =
      first.known()
          ? first / keys
          : code_.let("first_step", code_.make(Op::Binary, {first / keys, last}, ir::ElementOp::Min));
  return {start, code_.let("steps", last - start + 1)};
}

}  // namespace ingot::gpu
