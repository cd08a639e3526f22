// Float32 functions, within 4 ulp. The coefficients are minimax fits over the ranges named.

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// The highest power comes first.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float leading, Rest... rest) {
  Floats sum = splat(leading);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

HWY_INLINE Floats power_of_two(Ints exponent) {
  return hn::BitCast(kFloat, hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(kInt, 127))));
}

/// exp(x) = mantissa * 2^exponent, for |x| < 200. A NaN shows in the mantissa.
struct SplitExp {
  Floats mantissa;
  Ints exponent;
};

HWY_INLINE SplitExp split_exp(Floats x) {
  // Adding this leaves the nearest integer in the low bits.
  const Floats rounder = splat(0x1.8p23F);
  const Floats shifted = hn::MulAdd(x, splat(1.44269504F), rounder);
  const Floats n = hn::Sub(shifted, rounder);
  // ln 2 in two parts, of which the first multiplies exactly. |r| <= 0.3467.
  const Floats r = hn::NegMulAdd(n, splat(1.42860682e-6F), hn::NegMulAdd(n, splat(0x1.62e4p-1F), x));
  return {polynomial(r, 0.00139505195F, 0.00836890843F, 0.041666206F, 0.166665182F, 0.5F, 1.0F, 1.0F),
          hn::Sub(hn::BitCast(kInt, shifted), hn::BitCast(kInt, rounder))};
}

/// For x in [-87, 88], where the result is a normal number.
HWY_INLINE Floats moderate_exp(Floats x) {
  const SplitExp parts = split_exp(x);
  return hn::Mul(parts.mantissa, power_of_two(parts.exponent));
}

/// Keeps NaN, which hn::Min does on x86 if it comes second.
HWY_INLINE Floats at_most(Floats x, float limit) {
  if constexpr (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) return hn::Min(splat(limit), x);
  return hn::IfThenElse(hn::Gt(x, splat(limit)), splat(limit), x);
}

HWY_INLINE Floats exponential(Floats x) {
  // Lanes that vanish are not computed: an underflow is very slow on x86.
  const auto vanishes = hn::Lt(x, splat(-104.0F));
  const SplitExp parts = split_exp(hn::IfThenZeroElse(vanishes, at_most(x, 89.0F)));
  // Two factors reach the subnormals and infinity.
  const Ints half = hn::ShiftRight<1>(parts.exponent);
  const Floats scaled = hn::Mul(parts.mantissa, power_of_two(half));
  return hn::IfThenZeroElse(vanishes, hn::Mul(scaled, power_of_two(hn::Sub(parts.exponent, half))));
}

/// 1 + exp(-x).
HWY_INLINE Floats logistic_divisor(Floats x) {
  // Beyond these limits the sum is 1 or infinite. Twice a lower power reaches the highest one.
  const SplitExp parts = split_exp(at_most(hn::Neg(at_most(x, 80.0F)), 89.0F));
  const Floats half = hn::Mul(parts.mantissa, power_of_two(hn::Sub(parts.exponent, hn::Set(kInt, 1))));
  return hn::MulAdd(half, splat(2.0F), splat(1.0F));
}

HWY_INLINE Floats sigmoid(Floats x) { return hn::Div(splat(1.0F), logistic_divisor(x)); }

HWY_INLINE Floats hyperbolic_tangent(Floats x) {
  const Floats size = at_most(hn::Abs(x), 10.0F);
  const Floats square = hn::Mul(size, size);
  const Floats series =
      polynomial(square, -0.0057170256F, 0.0206505693F, -0.0537434928F, 0.133314908F, -0.333332837F);
  const Floats small = hn::MulAdd(hn::Mul(size, square), series, size);
  const Floats growth = moderate_exp(hn::Add(size, size));
  const Floats large = hn::Sub(splat(1.0F), hn::Div(splat(2.0F), hn::Add(growth, splat(1.0F))));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, splat(0.625F)), small, large), x);
}

HWY_INLINE Floats error_function(Floats x) {
  const Floats size = at_most(hn::Abs(x), 4.0F);
  const Floats small =
      hn::Mul(size, polynomial(hn::Mul(size, size), 7.88911493e-05F, -0.000802083989F, 0.00518953521F,
                               -0.0268544443F, 0.112836003F, -0.37612626F, 1.12837911F));
  // log(erfc) over [1, 4].
  const Floats log_rest =
      polynomial(hn::Sub(size, splat(1.0F)), 0.000154271329F, -0.00171381328F, 0.00974963326F, -0.0414247215F,
                 -0.843135357F, -2.63896561F, -1.84960556F);
  const Floats large = hn::Sub(splat(1.0F), moderate_exp(log_rest));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, splat(1.0F)), small, large), x);
}

/// For a softmax, whose arguments are not positive and whose tiny weights count for nothing.
HWY_INLINE Floats softmax_weight(Floats x) {
  const auto vanishes = hn::Lt(x, splat(-70.0F));
  return hn::IfThenZeroElse(vanishes, moderate_exp(hn::IfThenZeroElse(vanishes, x)));
}

float exponentiate(float* values, int64_t count, float reference) {
  Floats sum = hn::Zero(kFloat);
  int64_t lane = 0;
  for (; lane + kLanes <= count; lane += kLanes) {
    const Floats weight = softmax_weight(hn::Sub(hn::LoadU(kFloat, values + lane), splat(reference)));
    hn::StoreU(weight, kFloat, values + lane);
    sum = hn::Add(sum, weight);
  }
  if (const int64_t rest = count - lane; rest != 0) {
    const Floats weight = softmax_weight(hn::Sub(load_first(values + lane, rest), splat(reference)));
    store_first(weight, values + lane, rest);
    sum = hn::Add(sum, hn::IfThenElseZero(hn::FirstN(kFloat, rest), weight));
  }
  return hn::GetLane(hn::SumOfLanes(kFloat, sum));
}
