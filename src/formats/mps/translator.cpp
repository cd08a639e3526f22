#include "formats/mps/translator.h"

#include <array>

#include "ops/lower.h"

namespace ingot::formats::mps {
namespace {

// clang-format off
namespace graph_slot { enum : std::uint8_t { Version, Nodes, Values, Inputs, Outputs, Constants }; }
namespace value_slot { enum : std::uint8_t { DType, Rank, Shape, ByteCount, InlineBytes, Offset }; }
// clang-format on

constexpr std::size_t kHeaderSize = 24;
constexpr int kInt4Code = 5;

DType dtype_of_code(int code, Layout layout) {
  using enum DType;
  constexpr std::optional<DType> kNone;
  constexpr auto kBare = std::to_array<std::optional<DType>>(
      {kNone, Float16, Float32, BFloat16, Int8, Int16, Int32, Int64, UInt8, Bool});
  // int4 is int8 once it is unpacked.
  constexpr auto kWithHeader =
      std::to_array<std::optional<DType>>({kNone, Float16, Float32, Float64, BFloat16, Int8, Int8, Int16,
                                           Int32, Int64, kNone, UInt8, kNone, kNone, kNone, Bool});
  using Codes = std::span<const std::optional<DType>>;
  const Codes codes = layout == Layout::V04 ? Codes(kWithHeader) : Codes(kBare);
  const std::optional<DType> dtype = static_cast<std::size_t>(code) < codes.size() ? codes[code] : kNone;
  if (!dtype) fail_unsupported("a value has MPS dtype {}, which Ingot does not compute with", code);
  return *dtype;
}

/// The exporter labels a number with the other operand's dtype, but writes it as int64 or float32.
void check_constant_size(int64_t id, const TensorType& type, std::size_t stored) {
  const std::size_t needed = type.byte_count();
  if (stored == needed || needed == 0) return;
  const std::string found =
      fmt::format("constant {} is labelled {} but has {} bytes", id, to_string(type), stored);
  if (type.dtype == DType::Float32 && stored == 2 * needed) {
    refuse_export(found + ", as a float64 tensor would; convert the model to float32");
  }
  if (type.element_count() == 1) {
    const bool is_wide_integer = stored == sizeof(int64_t) && !is_float(type.dtype);
    if (is_wide_integer) return;
    if (stored <= sizeof(int64_t)) {
      refuse_export(found + ": a scalar of another dtype than its tensor's was written unconverted");
    }
  }
  if (stored < needed) fail("{}: the file is damaged", found);
  notice(found +
         "; it viewed a larger tensor, and is right only if it started at that tensor's first element");
}

}  // namespace

void refuse_export(std::string_view mistake) {
  fail(
      "{}. The MPS exporter wrote this wrongly, so the file does not describe the model: export it again for "
      "Ingot",
      mistake);
}

bool has_header(Bytes blob) { return number_at<std::uint32_t>(blob, 0) == 0; }

Translator::Translator(const SharedBytes& blob, Layout layout) : owner_(blob.owner), layout_(layout) {
  Bytes flatbuffer = blob.bytes;
  Bytes data_section;
  if (layout == Layout::V04) {
    data_section = part_of(blob.bytes, number_at<std::uint64_t>(blob.bytes, 8),
                           number_at<std::uint64_t>(blob.bytes, 16), "the data section");
    flatbuffer = blob.bytes.subspan(kHeaderSize);
  }
  root_ = FlatTable::root(flatbuffer).metered();
  nodes_ = root_.tables(graph_slot::Nodes);
  const std::vector<FlatTable> values = root_.tables(graph_slot::Values);
  for (const FlatTable& value : values) {
    const int code = value.get<std::int16_t>(value_slot::DType);
    types_.push_back(checked_type(static_cast<int>(dtype_of_code(code, layout)),
                                  value.numbers<std::int32_t>(value_slot::Shape)));
    is_int4_.push_back(layout == Layout::V04 && code == kInt4Code);
  }
  variables_.resize(values.size());
  for (const int64_t id : root_.numbers<std::int32_t>(graph_slot::Inputs)) {
    routine_.function.inputs.push_back(define(id));
    if (declared(id).dtype == DType::Float32) routine_.precision = Precision::Float32;
  }
  for (const int64_t id : root_.numbers<std::int32_t>(graph_slot::Constants)) {
    define_constant(id, checked_at(values, id, "value"), data_section);
  }
}

void Translator::define_constant(int64_t id, const FlatTable& value, Bytes data_section) {
  const Bytes bytes = layout_ == Layout::V04
                          ? part_of(data_section, value.get<std::uint64_t>(value_slot::Offset),
                                    value.get<std::uint64_t>(value_slot::ByteCount), "a constant")
                          : value.table(value_slot::InlineBytes).vector(0);
  TensorType type = declared(id);
  if (is_int4_[id]) {
    if (type.rank() != 2 || type.shape[1] % 2 != 0)
      fail("int4 constant {} has shape {}", id, to_string(type.shape));
    type = {DType::UInt8, {type.shape[0], type.shape[1] / 2}};
  }
  check_constant_size(id, type, bytes.size());
  const ops::VariableId variable = is_int4_[id] ? temporary(type) : define(id);
  routine_.function.variables[variable.index].weight =
      type.element_count() == 0 ? ir::Weight::own(type, {}) : ir::Weight::view(type, bytes.data(), owner_);
  if (is_int4_[id]) emit("ingot::unpack_int4", {{variable}, {/*low_nibble_first=*/true}}, {define(id)});
}

const ir::Weight* Translator::constant(int64_t id) const {
  return routine_.function.variables[read(id).index].weight.get();
}

ops::VariableId Translator::read(int64_t id) const {
  const bool in_range = static_cast<std::uint64_t>(id) < variables_.size();
  const std::optional<ops::VariableId> variable = in_range ? variables_[id] : std::nullopt;
  if (!variable) {
    refuse_export(
        fmt::format("value {} is read but never defined, which happens when an earlier delegate or export "
                    "in the same process used the same scalar",
                    id));
  }
  return *variable;
}

ops::VariableId Translator::read(int64_t id, DType dtype) {
  const ops::VariableId variable = read(id);
  if (declared(id).dtype == dtype) return variable;
  const ops::VariableId converted = temporary({dtype, declared(id).shape});
  emit("ingot::assign", {{variable}}, {converted});
  return converted;
}

ops::VariableId Translator::define(int64_t id) {
  if (checked_at(variables_, id, "value")) fail("value {} is defined twice: the file is damaged", id);
  return variables_[id].emplace(temporary(declared(id)));
}

ops::VariableId Translator::temporary(TensorType type) {
  return add_variable(routine_.function, {.type = std::move(type)});
}

void Translator::emit(std::string_view name, std::vector<ops::Argument> arguments,
                      std::vector<ops::VariableId> results, std::string_view suspect) {
  ops::Call call = make_call(name, std::move(arguments), std::move(results));
  if (const std::optional<std::string> reason = ops::why_unsupported(routine_.function, call)) {
    if (suspect.empty()) fail("{}", *reason);
    refuse_export(fmt::format("{}, which happens when {}", *reason, suspect));
  }
  routine_.function.body.push_back(std::move(call));
}

Routine Translator::finish() && {
  for (const int64_t id : root_.numbers<std::int32_t>(graph_slot::Outputs)) {
    routine_.function.outputs.push_back({read(id)});
    const bool stays_float32 =
        declared(id).dtype == DType::Float32 && routine_.precision == Precision::Default;
    if (stays_float32) routine_.precision = Precision::Float32;
  }
  return std::move(routine_);
}

}  // namespace ingot::formats::mps
