#include "formats/xnnpack/values.h"

#include <algorithm>
#include <cmath>

namespace ingot::formats::xnnpack {
namespace {

// clang-format off
namespace per_tensor { enum : std::uint8_t { Scale, ZeroPoint }; }
namespace per_channel { enum : std::uint8_t { Scales, Dim, Data }; }
namespace per_group { enum : std::uint8_t { Scales, Dim, Size, HalfScales, Data }; }
namespace per_run { enum : std::uint8_t { InnerDims }; }
// clang-format on

ops::Argument dtype_argument(DType dtype) { return {static_cast<int64_t>(dtype)}; }

std::pair<double, int64_t> scale_and_zero_point(const Declaration& value) {
  const auto scale = value.quantization.get<float>(per_tensor::Scale);
  if (!std::isnormal(scale) || scale < 0) fail("{} is no scale to quantise with: the file is damaged", scale);
  return {scale, value.quantization.get<std::int32_t>(per_tensor::ZeroPoint)};
}

/// The arguments that quantize_per_tensor and its inverse share.
Arguments per_tensor_arguments(ops::VariableId x, const Declaration& value) {
  const auto [scale, zero_point] = scale_and_zero_point(value);
  const DType dtype = value.type.dtype;
  return {{x},
          {scale},
          {zero_point},
          {lowest_value(dtype).to_int()},
          {highest_value(dtype).to_int()},
          dtype_argument(dtype)};
}

}  // namespace

ops::VariableId Values::stored(int64_t id) {
  if (const auto found = stored_.find(id); found != stored_.end()) return found->second;
  const Declaration& value = payload_.declared(id);
  if (value.data == 0 || value.encoding == Encoding::Dynamic)
    fail("value {} is read before anything defines it: the file is damaged", id);
  return stored_[id] = constant(value);
}

void Values::set_stored(int64_t id, ops::VariableId variable) {
  const Declaration& value = payload_.declared(id);
  if (value.encoding == Encoding::PerChannel || value.encoding == Encoding::PerGroup)
    fail_unsupported("value {} has several scales, which only a constant may have", id);
  if (value.data != 0 || !stored_.emplace(id, variable).second)
    fail("value {} is defined twice: the file is damaged", id);
}

ops::VariableId Values::constant(const Declaration& value) {
  const StoredData data = payload_.data(value.data);
  if (!value.is_int4) return builder_.constant(value.type, data);
  if (value.type.rank() != 2)
    fail("an int4 weight has shape {}: the file is damaged", to_string(value.type.shape));
  // Each row is filled up to a whole byte.
  const int64_t columns = value.type.shape[1];
  const ops::VariableId packed =
      builder_.constant({DType::UInt8, {value.type.shape[0], (columns + 1) / 2}}, data);
  const ops::VariableId unpacked =
      builder_
          .call("ingot::unpack_int4", {{packed}, {/*low_nibble_first=*/true}, {/*offset=*/int64_t{8}}},
                {DType::Int8})
          .front();
  return columns % 2 == 0 ? unpacked : builder_.sliced(unpacked, 1, 0, columns);
}

ops::VariableId Values::scales(const Declaration& value, const Shape& shape) {
  const FlatTable& table = value.quantization;
  const bool has_groups = value.encoding == Encoding::PerGroup;
  const auto from = [&](DType dtype, const StoredData& data) {
    return builder_.constant({dtype, shape}, data);
  };
  if (const auto index = table.get<std::uint32_t>(has_groups ? int{per_group::Data} : int{per_channel::Data}))
    return from(has_groups ? DType::BFloat16 : DType::Float32, payload_.data(index));

  // Older files hold the scales in the table.
  if (has_groups) {
    const Bytes halves = table.vector(per_group::HalfScales, 2);
    if (!halves.empty()) return from(DType::BFloat16, {.bytes = halves, .size = halves.size()});
  }
  const Bytes bytes = table.vector(per_channel::Scales, sizeof(float));
  return from(DType::Float32, {.bytes = bytes, .size = bytes.size()});
}

ops::VariableId Values::dequantized_weight(const Declaration& value, ops::VariableId integers, DType dtype) {
  Shape block = value.type.shape;
  Shape counts;
  if (value.encoding == Encoding::PerChannel) {
    counts = {
        std::exchange(checked_at(block, value.quantization.get<std::int32_t>(per_channel::Dim), "dim"), 1)};
  } else {
    const int64_t size = value.quantization.get<std::int32_t>(per_group::Size);
    if (size < 1 || block[1] % size != 0)
      fail("groups of {} do not tile {}: the file is damaged", size, to_string(block));
    counts = {block[0], block[1] / size};
    block = {1, size};
  }
  const Arguments arguments{
      {integers}, list_argument(block), {scales(value, counts)}, {}, dtype_argument(value.type.dtype), {},
      {},         dtype_argument(dtype)};
  return builder_.call("torchao::dequantize_affine", arguments, {dtype}).front();
}

DType Values::real_dtype(int64_t id) const {
  const Declaration& value = payload_.declared(id);
  return value.encoding == Encoding::Plain ? value.type.dtype : DType::Float32;
}

ops::VariableId Values::real(int64_t id, DType dtype) {
  if (const auto found = real_.find({id, dtype}); found != real_.end()) return found->second;
  const Declaration& value = payload_.declared(id);
  const ops::VariableId x = stored(id);
  ops::VariableId& result = real_[{id, dtype}];
  switch (value.encoding) {
    case Encoding::PerTensor: {
      Arguments arguments = per_tensor_arguments(x, value);
      arguments.push_back(dtype_argument(dtype));
      return result =
                 builder_.call("quantized_decomposed::dequantize_per_tensor", std::move(arguments), {dtype})
                     .front();
    }
    case Encoding::PerChannel:
    case Encoding::PerGroup: return result = dequantized_weight(value, x, dtype);
    default: return result = builder_.converted(x, dtype);
  }
}

/// As torchao writes dynamic quantisation, which the compiler knows.
ops::VariableId Values::rounded_to_int8(ops::VariableId x, int64_t inner_dims) {
  Shape sizes = builder_.type(x).shape;
  if (inner_dims < 0 || inner_dims > std::ssize(sizes))
    fail("{} dims of {} cannot share a scale: the file is damaged", inner_dims, to_string(sizes));
  std::fill(sizes.begin(), sizes.end() - inner_dims, 1);
  const ops::Argument block = list_argument(sizes);
  const ops::Argument int8 = dtype_argument(DType::Int8);
  const ops::Argument float32 = dtype_argument(DType::Float32);
  const std::vector<ops::VariableId> chosen = builder_.call(
      "torchao::choose_qparams_affine",
      {{x}, {std::string("ASYMMETRIC")}, block, int8, {}, {}, {}, float32, int8, {/*keepdim=*/false}},
      {DType::Float32, DType::Int8});
  const ops::VariableId integers =
      builder_
          .call("torchao::quantize_affine", {{x}, block, {chosen[0]}, {chosen[1]}, int8, {}, {}},
                {DType::Int8})
          .front();
  return builder_
      .call("torchao::dequantize_affine",
            {{integers}, block, {chosen[0]}, {chosen[1]}, int8, {}, {}, float32}, {DType::Float32})
      .front();
}

void Values::set_real(int64_t id, ops::VariableId variable) {
  const Declaration& value = payload_.declared(id);
  variable = builder_.converted(variable, real_dtype(id));
  if (value.encoding == Encoding::PerTensor) {
    variable = builder_
                   .call("quantized_decomposed::quantize_per_tensor", per_tensor_arguments(variable, value),
                         {value.type.dtype})
                   .front();
  } else if (value.encoding == Encoding::Dynamic) {
    variable = rounded_to_int8(variable, value.quantization.get<std::int32_t>(per_run::InnerDims));
  }
  set_stored(id, variable);
}

bool Values::are_encoded_alike(int64_t first, int64_t second) const {
  const Declaration& a = payload_.declared(first);
  const Declaration& b = payload_.declared(second);
  if (a.encoding != b.encoding || a.type.dtype != b.type.dtype) return false;
  if (a.encoding == Encoding::PerTensor) return scale_and_zero_point(a) == scale_and_zero_point(b);
  return a.encoding == Encoding::Plain;
}

}  // namespace ingot::formats::xnnpack
