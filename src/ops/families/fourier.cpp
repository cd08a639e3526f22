#include <array>
#include <cmath>
#include <numbers>

#include "ops/indices.h"
#include "ops/table.h"

namespace ingot::ops {
namespace {

/// The first `frequencies` terms of the Fourier transform of reals along `dim`, with a new last dim for their
/// two parts. It is a matrix product, which suits the short frames of a spectrogram.
Value transform_reals(Context& context, Value x, int dim, int64_t frequencies) {
  const int64_t length = bounded("the length of the signal", x.size(dim), 1);
  const Value waves = host_table(context.graph(), {x.dtype(), {2 * frequencies, length}}, [&](int64_t entry) {
    const int64_t row = entry / length;
    const auto turn = static_cast<double>(row / 2 * (entry % length) % length) / static_cast<double>(length);
    return row % 2 == 0 ? std::cos(2 * std::numbers::pi * turn) : -std::sin(2 * std::numbers::pi * turn);
  });
  const int last = x.rank() - 1;
  const Value signals = transpose(x, dim, last);
  const Shape batch = extents(signals, 0, last);
  const Value spectra = matmul_transposed(reshape(signals, {element_count(batch), length}), waves);
  return transpose(reshape(spectra, joined(batch, {frequencies, 2})), dim, last);
}

Value transform_complex(Context& context, Value parts, int dim) {
  // By linearity: the transform of the real part, plus i times that of the imaginary part.
  const int last = parts.rank() - 1;
  const Value both = transform_reals(context, parts, dim, parts.size(dim));
  const Value times_i =
      flip(slice(both, last, 1, 1), last + 1) * cast(counter(context.graph(), 2) * 2 - 1, both.dtype());
  return squeeze(slice(both, last, 0, 1) + times_i, {last});
}

Value real_to_complex(Context& context, Value x, const Shape& listed, int64_t normalization, bool one_sided) {
  if (!is_float(x.dtype())) fail("the signal must hold floats, not {}", name_of(x.dtype()));
  Dims dims = wrap_dims(listed, x.rank());
  if (dims.empty() || normalization < 0 || normalization > 2)
    fail("it needs a dim, and a normalization from 0 to 2");
  const auto count = static_cast<double>(extent_of(x, dims));
  const int64_t length = x.size(dims.back());
  Value parts = transform_reals(context, widened(x), dims.back(), one_sided ? length / 2 + 1 : length);
  dims.pop_back();
  for (const int dim : dims) parts = transform_complex(context, parts, dim);
  return scaled(parts, std::array{1.0, 1 / std::sqrt(count), 1 / count}[normalization]);
}

}  // namespace

void add_fourier_operators(Table& table) {
  table.add("_fft_r2c", real_to_complex);
  table.add("view_as_real view_as_real_copy", [](ComplexValue x) { return x.parts; });
}

}  // namespace ingot::ops
