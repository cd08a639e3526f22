
// The mathematical functions, for `real`. Vulkan's own are missing for double, undefined at the edges of their
// domains, and allowed errors of up to 4096 units in the last place. The series are Taylor's.

real op_abs(real x) { return abs(x); }
real op_floor(real x) { return floor(x); }
real op_ceil(real x) { return ceil(x); }
real op_trunc(real x) { return trunc(x); }
real op_min(real a, real b) { return a < b || isnan(a) ? a : b; }
real op_max(real a, real b) { return a > b || isnan(a) ? a : b; }
real op_copysign(real a, real b) { return from_bits(to_bits(a) & ~SIGN_BIT | to_bits(b) & SIGN_BIT); }
// Without AVX-512, lavapipe's roundEven takes float64 ties towards zero.
real op_round(real x) {
  const real below = floor(abs(x));
  const real rest = abs(x) - below;
  const bool is_odd = floor(below * 0.5) != below * 0.5;
  return op_copysign(rest > 0.5 || (rest == 0.5 && is_odd) ? below + 1.0 : below, x);
}
bool has_sign(real x) { return (to_bits(x) & SIGN_BIT) != bits_t(0); }
bool is_finite(real x) { return abs(x) < INFINITY; }

// One correction makes a quotient or root that can be exact come out so, which floor and round depend on.
real op_div(real a, real b) {
  precise real estimate = a / b;
  precise real surplus = fma(estimate, b, -a);
  const real corrected = estimate - surplus / b;
  return is_finite(corrected) && surplus != 0.0 ? corrected : estimate;
}
real op_sqrt(real x) {
  precise real estimate = sqrt(x);
  precise real surplus = fma(estimate, estimate, -x);
  const real corrected = estimate - 0.5 * surplus / estimate;
  return x < 0.0 ? NOT_A_NUMBER : is_finite(corrected) ? corrected : estimate;
}
real op_rsqrt(real x) { return x < 0.0 ? NOT_A_NUMBER : x == 0.0 ? op_copysign(INFINITY, x) : inversesqrt(x); }

// x * 2^n, for n up to twice the exponent's range.
real scaled(real x, int n) {
  const int first = n >> 1;
  precise real result = x * from_bits(bits_t(first + EXPONENT_BIAS) << FRACTION_BITS) *
                        from_bits(bits_t(n - first + EXPONENT_BIAS) << FRACTION_BITS);
  return result;
}

// The same for an x near 1, without `precise`, which costs MoltenVK a call for each operation.
real scaled_near_one(real x, int n) {
  const int first = n >> 1;
  return from_bits(to_bits(x) + (bits_t(first) << FRACTION_BITS)) *
         from_bits(bits_t(n - first + EXPONENT_BIAS) << FRACTION_BITS);
}

// |x| = mantissa * 2^exponent.
u64 mantissa_of(real x, out int exponent) {
  const int field = int((to_bits(x) & ~SIGN_BIT) >> FRACTION_BITS);
  exponent = max(field, 1) - EXPONENT_BIAS - FRACTION_BITS;
  return u64(to_bits(x) & FRACTION_MASK | bits_t(field > 0) << FRACTION_BITS);
}

// Long division, as many bits at a time as 64 hold.
real op_rem(real a, real b) {
  if (!is_finite(a) || isnan(b) || b == 0.0) return NOT_A_NUMBER;
  if (abs(a) < abs(b)) return a;
  int exponent, last;
  const u64 divisor = mantissa_of(b, last);
  u64 rest = mantissa_of(a, exponent);
  do {
    const int bits = min(exponent - last, 63 - FRACTION_BITS);
    rest = (rest << bits) % divisor;
    exponent -= bits;
  } while (exponent > last);
  return op_copysign(scaled(real(rest), last), a);
}

// For |x| <= 0.5.
real expm1_series(real x) {
  real sum = 1.0;
  UNROLL for (int k = TERMS(8, 15); k > 1; --k) sum = 1.0 + sum * (x * (1.0 / real(k)));
  return x * sum;
}

// e^x * 2^shift.
real exp_scaled(real x, int shift) {
  const real bounded = clamp(x, -TERMS(110.0, 760.0), TERMS(110.0, 760.0));
  const real n = roundEven(bounded * LOG2_E);
  const real r = fma(n, -LN2_LOWER, fma(n, -LN2_UPPER, bounded));
  return isnan(x) ? x : scaled_near_one(exp_reduced(r), int(n) + shift);
}
real op_exp(real x) { return exp_scaled(x, 0); }
real op_expm1(real x) { return abs(x) <= 0.5 ? expm1_series(x) : op_exp(x) - 1.0; }
real op_sigmoid(real x) { return 1.0 / (1.0 + op_exp(-x)); }
real op_cosh(real x) {
  const real grown = exp_scaled(abs(x), -1);
  return grown + 0.25 / grown;
}
real op_sinh(real x) {
  const real grown = exp_scaled(abs(x), -1);
  return abs(x) <= 0.5 ? 0.5 * (expm1_series(x) - expm1_series(-x)) : op_copysign(grown - 0.25 / grown, x);
}
real op_tanh(real x) {
  const real t = op_expm1(-2.0 * abs(x));
  return op_copysign(t / (t + 2.0), x);
}

// Splits a positive, finite x into 2^exponent and a factor near 1, and returns the factor's logarithm.
real log_reduced(real x, out real exponent) {
  const bits_t root_of_half = to_bits(real(0.70710678118654752440LF));
  const bool is_tiny = to_bits(x) <= FRACTION_MASK;
  const bits_t bits = to_bits(is_tiny ? x * real(bits_t(1) << FRACTION_BITS) : x) + (to_bits(real(1)) - root_of_half);
  exponent = real(int(bits >> FRACTION_BITS) - EXPONENT_BIAS - (is_tiny ? FRACTION_BITS : 0));
  precise real f = from_bits((bits & FRACTION_MASK) + root_of_half) - 1.0;
  const real s = f / (f + 2.0);
  real sum = 0.0;
  UNROLL for (int k = TERMS(4, 10); k > 0; --k) sum = (sum + 2.0 / real(2 * k + 1)) * (s * s);
  return f - s * (f - sum);
}
real op_log(real x) {
  real exponent;
  const real rest = log_reduced(x, exponent);
  if (x > 0.0) return x < INFINITY ? exponent * LN2 + rest : x;
  return x == 0.0 ? -INFINITY : NOT_A_NUMBER;
}
real op_log1p(real x) {
  precise real sum = 1.0 + x;
  precise real lost = x - (sum - 1.0);
  return sum == 1.0 ? x : op_log(sum) + (sum > 0.0 && sum < 4.0 ? lost / sum : 0.0);
}
real op_asinh(real x) {
  const real a = abs(x);
  return op_copysign(a > 1e9 ? op_log(a) + LN2 : op_log1p(a + a * a / (1.0 + sqrt(1.0 + a * a))), x);
}
real op_acosh(real x) {
  precise real t = x - 1.0;
  return x < 1.0 ? NOT_A_NUMBER : x > 1e9 ? op_log(x) + LN2 : op_log1p(t + sqrt(t * (x + 1.0)));
}
real op_atanh(real x) {
  const real a = abs(x);
  return a > 1.0 ? NOT_A_NUMBER : op_copysign(0.5 * op_log1p(2.0 * a / (1.0 - a)), x);
}

// For a positive, finite x and a finite y.
real positive_power(real x, real y) {
  real exponent;
  const real rest = log_reduced(x, exponent) * LOG2_E;
  const real estimate = y * (exponent + rest);
  if (abs(estimate) > TERMS(160.0, 1100.0)) return estimate > 0.0 ? INFINITY : 0.0;
  // The upper bits of y times the exponent are exact, so the whole part leaves without loss.
  const real upper = from_bits(to_bits(y) & ~bits_t(0xfff));
  const real whole = roundEven(estimate);
  precise real fraction = (upper * exponent - whole) + (y - upper) * exponent + y * rest;
  return scaled(exp_reduced(fraction * LN2), int(whole));
}
real op_pow(real x, real y) {
  if (y == 0.0 || x == 1.0) return 1.0;
  const bool is_whole = y == floor(y);
  if (is_whole && y > 0.0 && y <= 32.0) {
    real power = 1.0;
    for (int n = int(y); n > 0; n >>= 1, x *= x) power *= (n & 1) != 0 ? x : 1.0;
    return power;
  }
  if (isnan(x) || isnan(y) || (x < 0.0 && is_finite(x) && !is_whole)) return NOT_A_NUMBER;
  const real a = abs(x);
  real power = a == 1.0 ? 1.0 : (a > 1.0) == (y > 0.0) ? INFINITY : 0.0;
  if (a > 0.0 && is_finite(a) && is_finite(y)) power = positive_power(a, y);
  return has_sign(x) && is_whole && 0.5 * y != floor(0.5 * y) ? op_copysign(power, x) : power;
}

// The sine and the cosine.
void circle_point(real x, out real sine, out real cosine) {
  real r = abs(x);
  uint quarters = 0u;
  if (r > PI / 4.0 && is_finite(x)) {
    int exponent;
    const u64 mantissa = mantissa_of(x, exponent);
    const u64 turn = fraction_of_turn(mantissa, exponent);
    quarters = uint((turn + (u64(1) << 61)) >> 62);
    r = real(i64(turn - (u64(quarters) << 62))) * (PI / real(u64(1) << 63));
  }
  real s = 1.0;
  real c = 1.0;
  UNROLL for (int k = TERMS(5, 9); k > 0; --k) {
    s = 1.0 - s * (r * r * (1.0 / real(2 * k * (2 * k + 1))));
    c = 1.0 - c * (r * r * (1.0 / real(2 * k * (2 * k - 1))));
  }
  s *= r;
  sine = (quarters & 1u) == 0u ? s : c;
  cosine = (quarters & 1u) == 0u ? c : -s;
  if ((quarters >= 2u) != has_sign(x)) sine = -sine;
  if (quarters >= 2u) cosine = -cosine;
  if (!is_finite(x)) sine = cosine = NOT_A_NUMBER;
}
real op_sin(real x) {
  real sine, cosine;
  circle_point(x, sine, cosine);
  return sine;
}
real op_cos(real x) {
  real sine, cosine;
  circle_point(x, sine, cosine);
  return cosine;
}
real op_tan(real x) {
  real sine, cosine;
  circle_point(x, sine, cosine);
  return sine / cosine;
}

real op_atan2(real y, real x) {
  if (isnan(x) || isnan(y)) return NOT_A_NUMBER;
  const real low = min(abs(x), abs(y));
  const real high = max(abs(x), abs(y));
  real t = high == 0.0 ? 0.0 : low == high ? 1.0 : low / high;
  const bool is_wide = t > 0.4142135;
  if (is_wide) t = (t - 1.0) / (t + 1.0);
  real sum = 0.0;
  UNROLL for (int k = TERMS(8, 20); k > 0; --k) sum = (1.0 / real(2 * k + 1) - sum) * (t * t);
  real angle = t - t * sum + (is_wide ? PI / 4.0 : 0.0);
  if (abs(y) > abs(x)) angle = PI / 2.0 - angle;
  return op_copysign(has_sign(x) ? PI - angle : angle, y);
}
real op_atan(real x) { return op_atan2(x, real(1)); }
real other_leg(real x) {
  precise real square = (1.0 - x) * (1.0 + x);
  return op_sqrt(square);
}
real op_asin(real x) { return op_atan2(x, other_leg(x)); }
real op_acos(real x) { return op_atan2(other_leg(x), x); }
