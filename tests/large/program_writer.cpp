#include "large/program_writer.h"

#include "formats/blob/blob.h"
#include "formats/pte/slots.h"

namespace ingot::testing {
namespace {

namespace slot = formats::pte::slot;

// clang-format off
namespace value_tag { enum : std::uint8_t { Null = 1, Int, Bool, Double, Tensor, String, IntList }; }
namespace instruction_tag { enum : std::uint8_t { Kernel = 1, Delegate }; }
// clang-format on

}  // namespace

ops::Argument FunctionBuilder::input(Shape shape, DType dtype) {
  return {
      function().inputs.emplace_back(formats::add_variable(function(), {.type = {dtype, std::move(shape)}}))};
}

ops::Argument FunctionBuilder::weight(Shape shape) {
  const TensorType type{DType::Float32, std::move(shape)};
  std::vector<float> values(type.element_count(), 0.1F);
  values.front() += static_cast<float>(function().variables.size()) * 1e-7F;
  const formats::Bytes bytes = std::as_bytes(std::span(values));
  return {formats::add_variable(
      function(), {.type = type, .weight = ir::Weight::own(type, {bytes.begin(), bytes.end()})})};
}

ops::Argument FunctionBuilder::named_weight(Shape shape, const std::string& key) {
  const ops::VariableId id = formats::add_variable(function(), {.type = {DType::Float32, std::move(shape)}});
  keys_[id.index] = key;
  return {id};
}

ops::Argument FunctionBuilder::call(std::string_view name, std::vector<ops::Argument> arguments,
                                    Shape result) {
  const ops::VariableId id = formats::add_variable(function(), {.type = {DType::Float32, std::move(result)}});
  function().body.push_back(formats::make_call(name, std::move(arguments), {id}));
  return {id};
}

std::vector<std::byte> FunctionBuilder::as_kernel_calls() const {
  const ops::Function& function = routine_.function;
  ProgramTables tables;
  // These come first, so that each variable is the value of its own index.
  for (const ops::Variable& variable : function.variables) {
    tables.tensor(variable.type, variable.weight
                                     ? formats::Bytes(variable.weight->bytes, variable.type.byte_count())
                                     : formats::Bytes());
  }
  for (const ops::Call& call : function.body) {
    std::vector<int> arguments;
    for (const ops::Argument& argument : call.arguments) arguments.push_back(tables.literal(argument));
    arguments.insert(arguments.end(), 2, call.results.front().index);  // as the out argument, and as returned
    tables.call_kernel(call.name + "." + call.overload, arguments);
  }
  std::vector<int> inputs;
  std::vector<int> outputs;
  for (const ops::VariableId id : function.inputs) inputs.push_back(id.index);
  for (const ops::Argument& output : function.outputs) outputs.push_back(tables.literal(output));
  return tables.finish(inputs, outputs);
}

std::vector<std::byte> FunctionBuilder::as_delegate(int times) const {
  const ops::Function& function = routine_.function;
  ProgramTables tables;
  std::vector<std::string> keys(function.variables.size());
  for (const auto& [index, key] : keys_)
    tables.add_named_data(keys[index] = key, function.variables[index].type.byte_count());
  tables.add_delegate(formats::blob::write(routine_, keys));
  std::vector<int> inputs;
  std::vector<int> outputs;
  for (const ops::VariableId id : function.inputs)
    inputs.push_back(tables.tensor(function.variables[id.index].type));
  for (const ops::Argument& output : function.outputs) {
    outputs.push_back(tables.tensor(function.variables[std::get<ops::VariableId>(output.value).index].type));
  }
  std::vector<int> arguments = inputs;
  arguments.insert(arguments.end(), outputs.begin(), outputs.end());
  for (int time = 0; time < times; ++time) tables.call_delegate(arguments);
  return tables.finish(inputs, outputs);
}

ProgramTables::Object ProgramTables::choice(std::uint8_t tag,
                                            std::vector<formats::FlatWriter::Field> fields) {
  return writer_.table({{slot::choice::Tag, tag}, {slot::choice::Value, writer_.table(std::move(fields))}});
}

int ProgramTables::add_value(std::uint8_t tag, std::vector<formats::FlatWriter::Field> fields) {
  values_.push_back(choice(tag, std::move(fields)));
  return static_cast<int>(values_.size() - 1);
}

int ProgramTables::repeat(int value) {
  values_.push_back(values_[value]);
  return static_cast<int>(values_.size() - 1);
}

int ProgramTables::tensor(const TensorType& type, formats::Bytes constant) {
  const std::uint32_t data_index = constant.empty() ? 0 : constants_.size();
  if (!constant.empty())
    constants_.push_back(writer_.table({{slot::box::Content, writer_.vector(constant, 1, 16)}}));
  return add_value(value_tag::Tensor, {{slot::tensor::DType, type.dtype},
                                       {slot::tensor::Sizes, writer_.numbers(std::vector<std::int32_t>(
                                                                 type.shape.begin(), type.shape.end()))},
                                       {slot::tensor::DataIndex, data_index}});
}

int ProgramTables::integer_list(const std::vector<int64_t>& indices) {
  return add_value(value_tag::IntList, {{slot::box::Content, writer_.numbers(indices)}});
}

int ProgramTables::literal(const ops::Argument& argument) {
  const auto& value = argument.value;
  if (const auto* id = std::get_if<ops::VariableId>(&value)) return id->index;
  if (const auto* integer = std::get_if<int64_t>(&value))
    return add_value(value_tag::Int, {{slot::box::Content, *integer}});
  if (const auto* flag = std::get_if<bool>(&value))
    return add_value(value_tag::Bool, {{slot::box::Content, *flag}});
  if (const auto* real = std::get_if<double>(&value))
    return add_value(value_tag::Double, {{slot::box::Content, *real}});
  if (std::holds_alternative<std::monostate>(value)) return add_value(value_tag::Null, {});
  std::vector<int64_t> items;
  for (const ops::Argument& item : std::get<std::vector<ops::Argument>>(value))
    items.push_back(literal(item));
  return integer_list(items);
}

void ProgramTables::call_kernel(const std::string& name, const std::vector<int>& arguments) {
  const auto [entry, is_new] = operator_numbers_.try_emplace(name, operators_.size());
  if (is_new) operators_.push_back(writer_.table({{slot::operation::Name, writer_.text(name)}}));
  instructions_.push_back(
      choice(instruction_tag::Kernel, {{slot::instruction::Subject, entry->second},
                                       {slot::instruction::Object, writer_.numbers(arguments)}}));
}

void ProgramTables::call_delegate(const std::vector<int>& arguments) {
  instructions_.push_back(
      choice(instruction_tag::Delegate, {{slot::instruction::Object, writer_.numbers(arguments)}}));
}

void ProgramTables::add_delegate(formats::Bytes blob) {
  blobs_.push_back(writer_.table({{slot::box::Content, writer_.vector(blob, 1, 16)}}));
  delegates_.push_back(writer_.table({{slot::delegate::Backend, writer_.text("IngotBackend")}}));
}

void ProgramTables::add_named_data(const std::string& key, std::uint64_t size) {
  named_data_.push_back(
      writer_.table({{slot::named::Key, writer_.text(key)},
                     {slot::named::Segment, static_cast<std::uint32_t>(segments_.size())}}));
  segments_.push_back(writer_.table({{slot::segment::Offset, segment_bytes_}, {slot::segment::Size, size}}));
  segment_bytes_ += size;
}

std::vector<std::byte> ProgramTables::finish(const std::vector<int>& inputs,
                                             const std::vector<int>& outputs) {
  const Object chain = writer_.table({{slot::chain::Instructions, writer_.tables(instructions_)}});
  const Object method = writer_.table({{slot::method::Name, writer_.text("forward")},
                                       {slot::method::Values, writer_.tables(values_)},
                                       {slot::method::Inputs, writer_.numbers(inputs)},
                                       {slot::method::Outputs, writer_.numbers(outputs)},
                                       {slot::method::Chains, writer_.tables({chain})},
                                       {slot::method::Operators, writer_.tables(operators_)},
                                       {slot::method::Delegates, writer_.tables(delegates_)}});
  std::vector<std::byte> bytes =
      writer_.finish(writer_.table({{slot::program::Methods, writer_.tables({method})},
                                    {slot::program::InlineConstants, writer_.tables(constants_)},
                                    {slot::program::InlineBlobs, writer_.tables(blobs_)},
                                    {slot::program::Segments, writer_.tables(segments_)},
                                    {slot::program::NamedData, writer_.tables(named_data_)}}),
                     "ET12");
  struct Start {
    std::uint32_t root;
    char magic[8] = {'E', 'T', '1', '2', 'e', 'h', '0', '0'};
    std::uint32_t header_size = 32;
    std::uint64_t program_size;
    std::uint64_t segments_start;
  };
  bytes.insert(bytes.begin() + 8, 32, std::byte{0});
  const Start start{.root = formats::number_at<std::uint32_t>(bytes, 0) + 32,
                    .program_size = bytes.size(),
                    .segments_start = bytes.size()};
  std::memcpy(bytes.data(), &start, sizeof start);
  return bytes;
}

}  // namespace ingot::testing
