
// What math.h.in needs to know to define its functions once more, for double.
#undef real
#undef bits_t
#undef FRACTION_BITS
#undef EXPONENT_BIAS
#undef to_bits
#undef from_bits
#undef TERMS
#define real double
#define bits_t u64
#define FRACTION_BITS 52
#define EXPONENT_BIAS 1023
#define to_bits(x) u64(double_to_bits(x))
#define from_bits(bits) bits_to_double(i64(bits))
#define TERMS(for_float, for_double) for_double

double op_exp(double x);
double expm1_series(double x);

double exp_reduced(double r) { return 1.0 + expm1_series(r); }

// A series whose terms all have one sign, so that nothing cancels.
double op_erf(double x) {
  if (abs(x) > 6.0) return sign(x);
  double term = x;
  double sum = x;
  for (int n = 1; abs(term) > 1e-17 * abs(sum); ++n) {
    term *= 2.0 * x * x / double(2 * n + 1);
    sum += term;
  }
  return 1.12837916709551257390LF * op_exp(-x * x) * sum;
}
