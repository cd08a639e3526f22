#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "ops/indices.h"
#include "ops/table.h"

// The sums are reductions and not matrix products, which a lower precision would round.
namespace ingot::ops {
namespace {

/// The longest transform that is summed term by term if it could be split, and the longest if it cannot.
constexpr int64_t kWidestRadix = 20;
constexpr int64_t kLargestSummedPrime = 64;

/// exp(-2 pi i * steps(position) / period) for each position of `shape`.
Complex roots_of_unity(Value like, const Shape& shape, int64_t period,
                       const std::function<int64_t(int64_t)>& steps) {
  const auto table_of = [&](double (*wave)(double)) {
    return host_table(*like.graph, {like.dtype(), shape}, [&](int64_t position) {
      return wave(-2 * std::numbers::pi * static_cast<double>(steps(position) % period) /
                  static_cast<double>(period));
    });
  };
  return {table_of([](double angle) { return std::cos(angle); }),
          table_of([](double angle) { return std::sin(angle); })};
}

Complex in_shape(const Complex& z, const Sizes& shape) {
  return z.each([&](Value part) { return reshape(part, shape); });
}

/// Exchanging the parts before and after a transform makes it the inverse one.
Complex exchanged(const Complex& z) { return {z.imaginary, z.real}; }

/// The length of the first stage, or 0 if `length` has only large prime factors.
int64_t radix_for(int64_t length) {
  for (int64_t radix = kWidestRadix; radix > 1; --radix) {
    if (length % radix == 0) return radix;
  }
  for (int64_t radix = kWidestRadix + 1; radix <= kLargestSummedPrime; ++radix) {
    if (length % radix == 0) return radix;
  }
  return 0;
}

Complex transform_rows(const Complex& rows);

/// Bluestein's algorithm: a transform of any length is a convolution, which a longer transform computes.
Complex transform_rows_by_convolving(const Complex& rows) {
  const int64_t length = rows.real.size(1);
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(2 * length - 1)));
  const Complex chirp = roots_of_unity(rows.real, {length}, 2 * length, [](int64_t k) { return k * k; });
  const Complex kernel = roots_of_unity(rows.real, {1, padded}, 2 * length, [&](int64_t k) {
    return std::min(k, padded - k) * std::min(k, padded - k);
  });
  const Complex signal =
      (rows * chirp).each([&](Value part) { return pad_dim(part, 1, 0, padded - length, 0); });
  const Complex spectrum = transform_rows(signal);
  const Complex convolved =
      exchanged(transform_rows(exchanged(spectrum * transform_rows(kernel.conjugate()))));
  return convolved.each([&](Value part) { return slice(part, 1, 0, length) / padded; }) * chirp;
}

/// Of each row of a matrix, after Cooley and Tukey.
Complex transform_rows(const Complex& rows) {
  const Size count = rows.real.size(0);
  const int64_t length = rows.real.size(1);
  if (length == 1) return rows;
  const int64_t radix = radix_for(length);
  if (radix == 0) return transform_rows_by_convolving(rows);
  const int64_t rest = length / radix;

  const Complex waves = roots_of_unity(rows.real, {radix, radix, 1}, radix,
                                       [&](int64_t at) { return at / radix * (at % radix); });
  const Complex sums = (in_shape(rows, {count, 1, radix, rest}) * waves).each([](Value terms) {
    return squeeze(reduce(ReduceOp::Sum, terms, {2}), {2});
  });
  if (rest == 1) return in_shape(sums, {count, length});
  const Complex turns =
      roots_of_unity(rows.real, {radix, rest}, length, [&](int64_t at) { return at / rest * (at % rest); });
  return transform_rows(in_shape(sums * turns, {count * radix, rest})).each([&](Value part) {
    return reshape(transpose(reshape(part, {count, radix, rest}), 1, 2), {count, length});
  });
}

Complex transform_along(const Complex& z, int dim, bool forward) {
  if (!forward) return exchanged(transform_along(exchanged(z), dim, true));
  const int64_t length = bounded("the length of the signal", z.real.size(dim), 1);
  const Complex turned = z.each([&](Value part) { return transpose(part, dim, -1); });
  const Sizes batch = extents(turned.real, 0, turned.real.rank() - 1);
  return transform_rows(in_shape(turned, {element_count(batch), length})).each([&](Value part) {
    return transpose(reshape(part, joined(batch, {length})), dim, -1);
  });
}

Dims transformed_dims(Value x, const Shape& listed) {
  if (!is_float(x.dtype())) fail("the signal must hold floats, not {}", name_of(x.dtype()));
  Dims dims = wrap_dims(listed, x.rank());
  if (dims.empty()) fail("it needs a dim");
  return dims;
}

double normalizing_factor(int64_t normalization, int64_t count) {
  if (normalization < 0 || normalization > 2) fail("{} is no normalization", normalization);
  return std::array{1.0, 1 / std::sqrt(static_cast<double>(count)),
                    1 / static_cast<double>(count)}[normalization];
}

Value complex_to_complex(Complex z, const Shape& listed, int64_t normalization, bool forward) {
  if (listed.empty()) return z.parts();
  const Dims dims = transformed_dims(z.real, listed);
  for (const int dim : dims) z = transform_along(z, dim, forward);
  const double factor = normalizing_factor(normalization, extent_of(z.real, dims));
  return z.each([&](Value part) { return scaled(part, factor); }).parts();
}

Value real_to_complex(Value x, const Shape& listed, int64_t normalization, bool one_sided) {
  Dims dims = transformed_dims(x, listed);
  const double factor = normalizing_factor(normalization, extent_of(x, dims));
  const int last = dims.back();
  dims.pop_back();
  Complex z = transform_along({widened(x), full_like(widened(x), 0)}, last, true);
  if (one_sided) z = z.each([&](Value part) { return slice(part, last, 0, x.size(last) / 2 + 1); });
  for (const int dim : dims) z = transform_along(z, dim, true);
  return z.each([&](Value part) { return scaled(part, factor); }).parts();
}

Value complex_to_real(Complex z, const Shape& listed, int64_t normalization, int64_t length) {
  Dims dims = transformed_dims(z.real, listed);
  const int last = dims.back();
  dims.pop_back();
  for (const int dim : dims) z = transform_along(z, dim, false);
  // Each frequency also stands for its mirror image, unless that is itself.
  const int64_t given =
      std::min<int64_t>(z.real.size(last), bounded("the length of the signal", length, 1) / 2 + 1);
  const Value frequency = counter(*z.real.graph, given, last, z.real.rank());
  const Value weights = cast(differs(frequency * 2 % length, 0), z.real.dtype()) + 1;
  z = z.each(
      [&](Value part) { return pad_dim(slice(part, last, 0, given) * weights, last, 0, length - given, 0); });
  return scaled(transform_along(z, last, false).real,
                normalizing_factor(normalization, extent_of(z.real, dims) * length));
}

}  // namespace

void add_fourier_operators(Table& table) {
  table.add("_fft_c2c", complex_to_complex);
  table.add("_fft_r2c", real_to_complex);
  table.add("_fft_c2r", complex_to_real);
}

}  // namespace ingot::ops
