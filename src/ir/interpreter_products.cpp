#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/interpreter_support.h"

namespace ingot::ir::detail {
namespace {

/// Floats are summed as doubles, and integers without sign so that they wrap.
template <class Number>
std::vector<Number> numbers_of(const Array& array) {
  std::vector<Number> numbers(array.type.element_count());
  for (int64_t position = 0; position < numbers.size(); ++position) {
    const Scalar value = array.get(position);
    numbers[position] =
        value.is_float() ? static_cast<Number>(value.to_double()) : static_cast<Number>(value.to_int());
  }
  return numbers;
}

template <class Number>
Number dot_product(const Number* left, const Number* right, int64_t count) {
  Number sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += left[i] * right[i];
  return sum;
}

template <class Number>
void multiply_matrices(Operands operands, Array& result) {
  const auto left = numbers_of<Number>(*operands[0]);
  const auto right = numbers_of<Number>(*operands[1]);
  const int64_t depth = operands[0]->type.shape.back();
  const int64_t rows = result.type.shape[result.type.rank() - 2];
  const int64_t columns = result.type.shape.back();
  const int64_t count = result.type.element_count();
  for (int64_t position = 0; position < count; ++position) {
    const int64_t left_row = position / columns;
    const int64_t right_row = left_row / rows * columns + position % columns;
    result.set(position, dot_product(&left[left_row * depth], &right[right_row * depth], depth));
  }
}

/// For each tap of the kernel at `output`, its position in an input plane, or -1 in the padding.
std::vector<int64_t> tap_positions(const op::Conv& geometry, const Shape& plane, const Shape& kernel,
                                   const Shape& output) {
  std::vector<int64_t> positions;
  for_each_element(kernel, [&](int64_t /*tap*/, const Shape& offset) {
    int64_t position = 0;
    for (std::size_t axis = 0; axis < plane.size() && position >= 0; ++axis) {
      const int64_t at = output[axis] * geometry.stride[axis] + offset[axis] * geometry.dilation[axis] -
                         geometry.padding[axis];
      position = at >= 0 && at < plane[axis] ? position * plane[axis] + at : -1;
    }
    positions.push_back(position);
  });
  return positions;
}

template <class Number>
void convolve(const op::Conv& geometry, Operands operands, Array& result) {
  const auto spatial = [](const Array& array) {
    return Shape(array.type.shape.begin() + 2, array.type.shape.end());
  };
  const auto input = numbers_of<Number>(*operands[0]);
  const auto weight = numbers_of<Number>(*operands[1]);
  const Shape plane = spatial(*operands[0]);
  const Shape kernel = spatial(*operands[1]);
  const int64_t plane_size = element_count(plane);
  const int64_t output_size = element_count(spatial(result));
  const int64_t channels = operands[1]->type.shape[1];
  const int64_t filters = result.type.shape[1];
  const int64_t group_filters = filters / geometry.groups;

  for_each_element(spatial(result), [&](int64_t pixel, const Shape& output) {
    const std::vector<int64_t> taps = tap_positions(geometry, plane, kernel, output);
    std::vector<Number> patch(channels * taps.size());
    for (int64_t group = 0; group < result.type.shape[0] * geometry.groups; ++group) {
      Number* next = patch.data();
      for (int64_t channel = group * channels; channel < (group + 1) * channels; ++channel) {
        for (const int64_t tap : taps) *next++ = tap < 0 ? 0 : input[channel * plane_size + tap];
      }
      for (int64_t filter = group * group_filters; filter < (group + 1) * group_filters; ++filter) {
        result.set(filter * output_size + pixel,
                   dot_product(patch.data(), &weight[filter % filters * patch.size()], patch.size()));
      }
    }
  });
}

}  // namespace

void run_matmul(Operands operands, Array& result) {
  if (is_float(result.type.dtype)) {
    multiply_matrices<double>(operands, result);
  } else {
    multiply_matrices<std::uint64_t>(operands, result);
  }
}

void run_conv(const op::Conv& geometry, Operands operands, Array& result) {
  if (is_float(result.type.dtype)) {
    convolve<double>(geometry, operands, result);
  } else {
    convolve<std::uint64_t>(geometry, operands, result);
  }
}

void run_attention(const op::Attention& options, Operands operands, Array& result) {
  constexpr double kMasked = -std::numeric_limits<double>::infinity();
  const auto query = numbers_of<double>(*operands[0]);
  const auto key = numbers_of<double>(*operands[1]);
  const auto value = numbers_of<double>(*operands[2]);
  const auto bias = numbers_of<double>(*operands[4]);
  const int64_t depth = operands[0]->type.shape.back();
  const int64_t keys = operands[3]->type.shape.back();
  const int64_t rows = result.type.shape[result.type.rank() - 2];
  const int64_t columns = result.type.shape.back();

  for (int64_t row = 0; row < result.type.element_count() / columns; ++row) {
    const int64_t first_key = row / rows * keys;
    std::vector<double> scores(&bias[row * keys], &bias[row * keys] + keys);
    double greatest = kMasked;
    for (int64_t k = 0; k < keys; ++k) {
      if (scores[k] != kMasked && operands[3]->get(row * keys + k).to_bool()) {
        scores[k] += options.scale * dot_product(&query[row * depth], &key[(first_key + k) * depth], depth);
      }
      greatest = std::isnan(scores[k]) ? scores[k] : std::max(greatest, scores[k]);
    }
    if (greatest == kMasked && options.zero_masked_rows) continue;

    double total = 0;
    std::vector<double> sums(columns);
    for (int64_t k = 0; k < keys; ++k) {
      if (bias[row * keys + k] == kMasked) continue;
      const double share = std::exp(scores[k] - greatest);
      total += share;
      for (int64_t column = 0; column < columns; ++column) {
        sums[column] += share * value[(first_key + k) * columns + column];
      }
    }
    for (int64_t column = 0; column < columns; ++column)
      result.set(row * columns + column, sums[column] / total);
  }
}

}  // namespace ingot::ir::detail
