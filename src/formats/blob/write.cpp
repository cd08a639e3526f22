#include <algorithm>

#include "formats/blob/blob.h"
#include "formats/blob/sizes.h"
#include "formats/blob/slots.h"
#include "formats/common/flat_writer.h"

namespace ingot::formats::blob {
namespace {

using Object = FlatWriter::Object;
using Fields = std::vector<FlatWriter::Field>;

void add_text(FlatWriter& writer, Fields& fields, int field, const std::string& text) {
  if (!text.empty()) fields.emplace_back(field, writer.text(text));
}

Object write_variable(FlatWriter& writer, const ops::Variable& variable, const std::string& key) {
  namespace field = slot::variable;
  Fields fields{{field::Kind, variable.kind},
                {field::DType, variable.type.dtype},
                {field::Shape, writer.numbers(variable.type.shape)},
                {field::Dynamic, variable.dynamic}};
  add_text(writer, fields, field::Name, variable.name);
  add_text(writer, fields, field::Key, key);
  add_text(writer, fields, field::SharedAs, variable.shared_as);
  if (variable.is_packed) fields.emplace_back(field::Packed, true);
  if (key.empty() && variable.weight) {
    if (variable.weight->recipe) fail("a weight that is yet to be computed cannot be written into a blob");
    const Bytes data(variable.weight->bytes, variable.weight->type.byte_count());
    fields.emplace_back(field::Data, writer.vector(data, 1, 16));
  }
  return writer.table(std::move(fields));
}

Object write_arguments(FlatWriter& writer, const std::vector<ops::Argument>& arguments);

Object write_argument(FlatWriter& writer, const ops::Argument& argument) {
  namespace field = slot::argument;
  const auto& value = argument.value;
  const auto kind = static_cast<ArgumentKind>(value.index());
  Fields fields{{field::Kind, kind}};
  switch (kind) {
    case ArgumentKind::None: break;
    case ArgumentKind::Bool: fields.emplace_back(field::Integer, int64_t{std::get<bool>(value)}); break;
    case ArgumentKind::Int: fields.emplace_back(field::Integer, std::get<int64_t>(value)); break;
    case ArgumentKind::Double: fields.emplace_back(field::Real, std::get<double>(value)); break;
    case ArgumentKind::String: add_text(writer, fields, field::Text, std::get<std::string>(value)); break;
    case ArgumentKind::Variable:
      fields.emplace_back(field::Integer, int64_t{std::get<ops::VariableId>(value).index});
      break;
    case ArgumentKind::List:
      fields.emplace_back(field::Items, write_arguments(writer, std::get<std::vector<ops::Argument>>(value)));
      break;
  }
  return writer.table(std::move(fields));
}

Object write_arguments(FlatWriter& writer, const std::vector<ops::Argument>& arguments) {
  std::vector<Object> tables;
  tables.reserve(arguments.size());
  for (const ops::Argument& argument : arguments) tables.push_back(write_argument(writer, argument));
  return writer.tables(tables);
}

Object write_block(FlatWriter& writer, const ops::Block& block) {
  std::vector<Object> calls;
  for (const ops::Call& call : block) {
    Fields fields{{slot::call::Arguments, write_arguments(writer, call.arguments)},
                  {slot::call::Results, writer.numbers(call.results)}};
    add_text(writer, fields, slot::call::Name, call.name);
    add_text(writer, fields, slot::call::Overload, call.overload);
    add_text(writer, fields, slot::call::Origin, call.origin);
    std::vector<Object> blocks;
    blocks.reserve(call.blocks.size());
    for (const ops::Block& inner : call.blocks) blocks.push_back(write_block(writer, inner));
    if (!blocks.empty()) fields.emplace_back(slot::call::Blocks, writer.tables(blocks));
    calls.push_back(writer.table(std::move(fields)));
  }
  return writer.table({{slot::block::Calls, writer.tables(calls)}});
}

}  // namespace

std::vector<std::byte> write(const Routine& routine, const std::vector<std::string>& keys) {
  const ops::Function& function = routine.function;
  if (!keys.empty() && keys.size() != function.variables.size()) {
    fail("{} keys were given for {} variables", keys.size(), function.variables.size());
  }
  FlatWriter writer;
  std::uint32_t version = kFirstVersion;
  std::vector<Object> variables(function.variables.size());
  for (std::size_t i = 0; i < variables.size(); ++i) {
    variables[i] = write_variable(writer, function.variables[i], keys.empty() ? "" : keys[i]);
    if (!function.variables[i].shared_as.empty()) version = std::max(version, kVersionWithSharing);
    if (function.variables[i].is_packed) version = kVersionWithPacking;
  }
  Fields fields{{slot::function::Version, version},
                {slot::function::Variables, writer.tables(variables)},
                {slot::function::Inputs, writer.numbers(function.inputs)},
                {slot::function::States, writer.numbers(function.states)},
                {slot::function::Body, write_block(writer, function.body)},
                {slot::function::Outputs, write_arguments(writer, function.outputs)},
                {slot::function::Precision, routine.precision}};
  if (!function.sizes.inputs.empty())
    fields.emplace_back(slot::function::Sizes, writer.vector(write_sizes(function.sizes), 1, 8));
  return writer.finish(writer.table(std::move(fields)), kIdentifier);
}

}  // namespace ingot::formats::blob
