// The element operations on float32 and int32.

template <ir::ElementOp Op, class T>
HWY_INLINE Vector<T> unary(Vector<T> x) {
  using enum ir::ElementOp;
  if constexpr (Op == Neg) return hn::Neg(x);
  if constexpr (Op == Abs) return hn::Abs(x);
  if constexpr (Op == Floor) return hn::Floor(x);
  if constexpr (Op == Ceil) return hn::Ceil(x);
  if constexpr (Op == Trunc) return hn::Trunc(x);
  if constexpr (Op == Round) return hn::Round(x);
  if constexpr (Op == Sqrt) return hn::Sqrt(x);
  if constexpr (Op == Rsqrt) return hn::Div(splat(1.0F), hn::Sqrt(x));
  if constexpr (Op == Exp) return exponential(x);
  if constexpr (Op == Tanh) return hyperbolic_tangent(x);
  if constexpr (Op == Erf) return error_function(x);
  if constexpr (Op == Sigmoid) return sigmoid(x);
}

/// `b` where it is chosen or NaN, else `a`.
template <class T, class Mask>
HWY_INLINE Vector<T> choose_or_nan(Mask chosen, Vector<T> a, Vector<T> b) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::IfThenElse(hn::Or(chosen, hn::IsNaN(b)), b, a);
  } else {
    return hn::IfThenElse(chosen, b, a);
  }
}

template <ir::ElementOp Op, class T>
HWY_INLINE Vector<T> binary(Vector<T> a, Vector<T> b) {
  using enum ir::ElementOp;
  if constexpr (Op == Add) return hn::Add(a, b);
  if constexpr (Op == Sub) return hn::Sub(a, b);
  if constexpr (Op == Mul) return hn::Mul(a, b);
  if constexpr (Op == Div) return hn::Div(a, b);
  if constexpr (Op == Min) return choose_or_nan<T>(hn::Lt(b, a), a, b);
  if constexpr (Op == Max) return choose_or_nan<T>(hn::Lt(a, b), a, b);
  if constexpr (Op == And) return hn::And(a, b);
  if constexpr (Op == Or) return hn::Or(a, b);
  if constexpr (Op == Xor) return hn::Xor(a, b);
}

HWY_INLINE Ints shift_left(Ints value, Ints count) {
  const Ints limited = hn::And(count, hn::Set(kInt, 31));
  return hn::IfThenElseZero(hn::Eq(limited, count), hn::Shl(value, limited));
}

HWY_INLINE Ints shift_right(Ints value, Ints count) {
  const Tag<std::uint32_t> unsigned_tag;
  const auto limited = hn::Min(hn::BitCast(unsigned_tag, count), hn::Set(unsigned_tag, 31));
  return hn::Shr(value, hn::BitCast(kInt, limited));
}

template <class T, class Mask>
HWY_INLINE Ints as_bool(Mask mask) {
  return hn::And(hn::BitCast(kInt, hn::VecFromMask(Tag<T>(), mask)), hn::Set(kInt, 1));
}

template <ir::ElementOp Op, class T>
HWY_INLINE Ints comparison(Vector<T> a, Vector<T> b) {
  using enum ir::ElementOp;
  if constexpr (Op == Eq) return as_bool<T>(hn::Eq(a, b));
  if constexpr (Op == Ne) return as_bool<T>(hn::Not(hn::Eq(a, b)));
  if constexpr (Op == Lt) return as_bool<T>(hn::Lt(a, b));
  if constexpr (Op == Le) return as_bool<T>(hn::Or(hn::Lt(a, b), hn::Eq(a, b)));
}

HWY_INLINE Ints select_bits(Ints condition, Ints if_true, Ints if_false) {
  return hn::IfThenElse(hn::Eq(condition, hn::Zero(kInt)), if_false, if_true);
}

HWY_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return hn::MulAdd(a, b, c); }

template <class T, ir::ElementOp Op>
TileFunction function_of() {
  if constexpr (ir::is_comparison(Op)) {
    return map_tile<comparison<Op, T>, int32_t, T, T>;
  } else if constexpr (ir::arity(Op) == 2) {
    return map_tile<binary<Op, T>, T, T, T>;
  } else {
    return map_tile<unary<Op, T>, T, T>;
  }
}

template <class T, ir::ElementOp... Ops>
TileFunction find_function(ir::ElementOp op) {
  TileFunction found = nullptr;
  ((found = op == Ops ? function_of<T, Ops>() : found), ...);
  return found;
}

TileFunction element_function(ir::ElementOp op, DType working) {
  using enum ir::ElementOp;
  if (working != DType::Float32 && working != DType::Int32) return nullptr;
  if (op == Select) return map_tile<select_bits, int32_t, int32_t, int32_t, int32_t>;
  if (working == DType::Int32) {
    if (op == ShiftRight) return map_tile<shift_right, int32_t, int32_t, int32_t>;
    // Highway's one-lane fallback overflows where the hardware wraps.
    if (kLanes == 1) return nullptr;
    if (op == ShiftLeft) return map_tile<shift_left, int32_t, int32_t, int32_t>;
    return find_function<int32_t, Add, Sub, Mul, Min, Max, And, Or, Xor, Eq, Ne, Lt, Le>(op);
  }
  if (kLanes == 1 && op >= Floor && op <= Rsqrt) return nullptr;  // and it only approximates these
  return find_function<float, Neg, Abs, Floor, Ceil, Trunc, Round, Sqrt, Rsqrt, Exp, Tanh, Erf, Sigmoid, Add,
                       Sub, Mul, Div, Min, Max, Eq, Ne, Lt, Le>(op);
}
