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
      const int64_t step = steps(position) % period;
      const double value =
          wave(-2 * std::numbers::pi * static_cast<double>(step) / static_cast<double>(period));
      return 4 * step % period == 0 ? std::round(value) : value;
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

/// Leaves a quarter of the terms of a stage. `z` is [count, term, rest, 1, done], and the result has the
/// output in the place of the 1. Terms that lie a quarter apart are added first, with factors of 1 and i that
/// repeat every four outputs, so that a thread that makes several shares that work.
Complex with_quarters_joined(const Complex& z) {
  const int64_t radix = z.real.size(1);
  const auto quarter = [&](int64_t which) {
    return z.each([&](Value terms) { return slice(terms, 1, which * radix / 4, radix / 4); });
  };
  const Value output = counter(*z.real.graph, radix, 3, 5);
  const auto sign_of = [&](Value bit) { return cast(1 - bit * 2, z.real.dtype()); };
  const auto sum_of = [](const Complex& a, const Complex& b) {
    return Complex{a.real + b.real, a.imaginary + b.imaginary};
  };
  const auto with_opposite = [&](int64_t which) {
    return sum_of(quarter(which),
                  quarter(which + 2).each([&](Value terms) { return terms * sign_of(output % 2); }));
  };
  const Value sign = sign_of(output / 2 % 2);
  const Value is_odd = cast(output % 2, z.real.dtype());
  return sum_of(with_opposite(0), with_opposite(1) * Complex{sign * (1 - is_odd), -sign * is_odd});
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

/// Of each row of a matrix. In Stockham's order, each stage leaves its results where the next one wants them.
Complex transform_rows(const Complex& rows) {
  const Size count = rows.real.size(0);
  const int64_t whole = rows.real.size(1);
  Complex z = rows;
  for (int64_t length = whole; length > 1;) {
    const int64_t done = whole / length;
    const int64_t radix = radix_for(length);
    if (radix == 0) {
      const auto swapped = [](Value part) { return transpose(part, 1, 2); };
      z = in_shape(in_shape(z, {count, length, done}).each(swapped), {count * done, length});
      z = in_shape(transform_rows_by_convolving(z), {count, done, length}).each(swapped);
      break;
    }
    const int64_t rest = length / radix;
    z = in_shape(z, {count, radix, rest, 1, done});
    if (radix % 4 == 0 && radix > 4) z = with_quarters_joined(z);
    const Complex waves = roots_of_unity(rows.real, {int64_t{z.real.size(1)}, 1, radix, 1}, radix,
                                         [&](int64_t at) { return at / radix * (at % radix); });
    z = (z * waves).each([](Value terms) { return reduce(ReduceOp::Sum, terms, {1}); });
    if (rest > 1) {
      z = z * roots_of_unity(rows.real, {rest, radix, 1}, length,
                             [&](int64_t at) { return at / radix * (at % radix); });
    }
    length = rest;
  }
  return in_shape(z, {count, whole});
}

/// The first half of the spectrum, and its middle, of real rows whose length is even. The even and the odd
/// samples pass as the two parts of a signal of half the length.
Complex transform_real_rows(Value rows) {
  const int64_t half = rows.size(1) / 2;
  const Complex z =
      transform_rows({slice(rows, 1, 0, half, 2), slice(rows, 1, 1, half, 2)}).each([&](Value part) {
        const Value twice = expand(unsqueeze(part, 1), {part.size(0), 2, half});
        return slice(reshape(twice, {part.size(0), 2 * half}), 1, 0, half + 1);
      });
  const Complex mirrored = z.each([&](Value part) { return slice(part, 1, half, half + 1, -1); });
  const Complex turns = roots_of_unity(rows, {half + 1}, 2 * half, [](int64_t k) { return k; });
  const Complex own = z * Complex{(turns.imaginary + 1) * 0.5, turns.real * -0.5};
  const Complex other = mirrored * Complex{(turns.imaginary - 1) * -0.5, turns.real * -0.5};
  return {own.real + other.real, own.imaginary - other.imaginary};
}

/// Gives the same as `transform_along`, as far as the middle of the spectrum.
Complex transform_real_along(Value x, int dim) {
  const Value turned = transpose(x, dim, -1);
  const Sizes batch = extents(turned, 0, turned.rank() - 1);
  const int64_t length = turned.size(-1);
  return transform_real_rows(reshape(turned, {element_count(batch), length})).each([&](Value part) {
    return transpose(reshape(part, joined(batch, {length / 2 + 1})), dim, -1);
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
  const bool is_halved = one_sided && bounded("the length of the signal", x.size(last), 1) % 2 == 0;
  Complex z = is_halved ? transform_real_along(widened(x), last)
                        : transform_along({widened(x), full_like(widened(x), 0)}, last, true);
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
