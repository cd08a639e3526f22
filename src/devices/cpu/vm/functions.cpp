#include "devices/cpu/vm/functions.h"

#include <cstring>
#include <utility>

#include "devices/cpu/scalar_ops.h"

namespace ingot::cpu {
namespace {

using ir::ElementOp;

template <auto Function, class Out, class... In, std::size_t... Input>
void map_each_element(const TileOperands& tiles, std::index_sequence<Input...> /*inputs*/) {
  const int64_t lanes = tiles.lanes;
  const std::array<int64_t, sizeof...(In)> steps{(tiles.is_broadcast(Input) ? 0 : 1)...};
  for (int64_t row = 0; row < tiles.rows; ++row) {
    Out* const out = tiles.out.row<Out>(row);
    const std::array<const void*, sizeof...(In)> in{tiles.in[Input].template row<In>(row)...};
    for (int64_t lane = 0; lane < lanes; ++lane) {
      out[lane] = Function(static_cast<const In*>(in[Input])[lane * steps[Input]]...);
    }
  }
}

template <auto Function, class Out, class... In>
void map_elements(const TileOperands& tiles) {
  map_each_element<Function, Out, In...>(tiles, std::index_sequence_for<In...>());
}

template <ElementOp Op, class T>
T unary_scalar(T a) {
  return apply_to_scalars(Op, a, a);
}

template <ElementOp Op, class T>
T binary_scalar(T a, T b) {
  return apply_to_scalars(Op, a, b);
}

template <ElementOp Op, class T>
std::int32_t compare_scalars(T a, T b) {
  switch (Op) {
    case ElementOp::Eq: return a == b;
    case ElementOp::Ne: return a != b;
    case ElementOp::Lt: return a < b;
    default: return a <= b;
  }
}

template <class T>
T select_scalar(std::int32_t condition, T if_true, T if_false) {
  return condition != 0 ? if_true : if_false;
}

template <ElementOp Op, class T>
constexpr TileFunction plain_function() {
  constexpr bool kFloatsOnly = Op >= ElementOp::Floor && Op <= ElementOp::CopySign;
  constexpr bool kIntegersOnly =
      Op == ElementOp::Not || (Op >= ElementOp::And && Op <= ElementOp::ShiftRight);
  if constexpr (std::is_floating_point_v<T> ? kIntegersOnly : kFloatsOnly) {
    return nullptr;
  } else if constexpr (Op == ElementOp::Select) {
    return map_elements<select_scalar<T>, T, std::int32_t, T, T>;
  } else if constexpr (ir::is_comparison(Op)) {
    return map_elements<compare_scalars<Op, T>, std::int32_t, T, T>;
  } else if constexpr (ir::arity(Op) == 2) {
    return map_elements<binary_scalar<Op, T>, T, T, T>;
  } else {
    return map_elements<unary_scalar<Op, T>, T, T>;
  }
}

template <class T, int... Op>
TileFunction find_plain_function(ElementOp op, std::integer_sequence<int, Op...> /*all*/) {
  static constexpr std::array<TileFunction, sizeof...(Op)> kFunctions{
      plain_function<static_cast<ElementOp>(Op), T>()...};
  return kFunctions[static_cast<std::size_t>(op)];
}

template <ElementOp Op, class T, FoldAxis Axis>
void fold_elements(const TileOperands& tiles) {
  for (int64_t row = 0; row < tiles.rows; ++row) {
    const T* const in = tiles.in[0].row<T>(row);
    T* const out = tiles.out.row<T>(row);
    if constexpr (Axis == FoldAxis::Lanes) {
      T total = *out;
      for (int64_t lane = 0; lane < tiles.lanes; ++lane) total = apply_to_scalars(Op, total, in[lane]);
      *out = total;
    } else {
      for (int64_t lane = 0; lane < tiles.lanes; ++lane)
        out[lane] = apply_to_scalars(Op, out[lane], in[lane]);
    }
  }
}

template <class T>
void copy_elements(const TileOperands& tiles) {
  for (int64_t row = 0; row < tiles.rows; ++row) {
    const T* const in = tiles.in[0].row<T>(row);
    if (tiles.is_broadcast(0)) {
      std::fill_n(tiles.out.row<T>(row), tiles.lanes, T{*in});
    } else {
      std::memcpy(tiles.out.row<T>(row), in, tiles.lanes * sizeof(T));
    }
  }
}

}  // namespace

TileFunction element_function(const Simd& simd, ElementOp op, DType working) {
  if (const TileFunction function = simd.element_function(op, working)) return function;
  return visit_working_type(working, [op]<class T>(T) {
    return find_plain_function<T>(op,
                                  std::make_integer_sequence<int, static_cast<int>(ElementOp::Select) + 1>());
  });
}

TileFunction conversion(const Simd& simd, DType from, DType to) {
  if (const TileFunction function = simd.conversion(from, to)) return function;
  return visit_working_type(from, [to]<class From>(From) {
    return visit_working_type(
        to, []<class To>(To) -> TileFunction { return map_elements<convert_scalar<To, From>, To, From>; });
  });
}

TileFunction fold_function(const Simd& simd, ir::ReduceOp op, DType working, FoldAxis axis) {
  if (const TileFunction function = working == DType::Float32 ? simd.float_fold(op, axis) : nullptr) {
    return function;
  }
  return visit_working_type(working, [&]<class T>(T) {
    return visit_combiner(op, [&]<class Combiner>(Combiner) -> TileFunction {
      if (axis == FoldAxis::Lanes) return fold_elements<Combiner::value, T, FoldAxis::Lanes>;
      return fold_elements<Combiner::value, T, FoldAxis::Rows>;
    });
  });
}

TileFunction copy_function(std::size_t element_size) {
  switch (element_size) {
    case 1: return copy_elements<std::uint8_t>;
    case 2: return copy_elements<std::uint16_t>;
    case 4: return copy_elements<std::uint32_t>;
    default: return copy_elements<std::uint64_t>;
  }
}

}  // namespace ingot::cpu
