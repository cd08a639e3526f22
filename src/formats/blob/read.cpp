#include "core/limits.h"
#include "formats/blob/blob.h"
#include "formats/blob/sizes.h"
#include "formats/blob/slots.h"
#include "formats/common/flat_table.h"
#include "ops/packing.h"

namespace ingot::formats::blob {
namespace {

bool can_be_packed(const TensorType& type) {
  return type.dtype == DType::Int8 && type.rank() > 0 && type.shape.back() % 2 == 0;
}

class BlobReader {
 public:
  BlobReader(const SharedBytes& blob, const FindWeight& find_weight)
      : blob_(blob), find_weight_(find_weight) {}

  Routine read() {
    if (!is_blob(blob_.bytes)) fail("this is not an Ingot blob: the file is damaged");
    const FlatTable root = FlatTable::root(blob_.bytes).metered();
    const auto version = root.get<std::uint32_t>(slot::function::Version);
    const auto precision = root.get<Precision>(slot::function::Precision);
    if (version > kVersion || precision > Precision::Int8) {
      fail_unsupported("the blob has format version {}, and this Ingot reads up to {}; upgrade Ingot",
                       version, kVersion);
    }
    for (const FlatTable& table : root.tables(slot::function::Variables)) {
      function_.variables.push_back(variable(table));
    }
    function_.inputs = ids(root, slot::function::Inputs);
    function_.states = ids(root, slot::function::States);
    function_.body = block(root.table(slot::function::Body), 0);
    function_.outputs = arguments(root, slot::function::Outputs, 0);
    if (root.has(slot::function::Sizes))
      function_.sizes = read_sizes(root.vector(slot::function::Sizes), function_);
    return {std::move(function_), precision};
  }

 private:
  ops::Variable variable(const FlatTable& table) const {
    namespace field = slot::variable;
    ops::Variable result{.kind = table.get<ops::Variable::Kind>(field::Kind)};
    if (result.kind > ops::Variable::Kind::Bool) fail("a variable is of no known kind: the file is damaged");
    result.type = checked_type(table.get<std::uint8_t>(field::DType), table.numbers<int64_t>(field::Shape));
    result.dynamic = table.get<bool>(field::Dynamic);
    result.name = table.text(field::Name);
    result.shared_as = table.text(field::SharedAs);
    result.is_packed = table.get<bool>(field::Packed);
    if (result.is_packed && !(table.has(field::Key) && can_be_packed(result.type)))
      fail("{} cannot be stored in four bits: the file is damaged", to_string(result.type));
    if (table.has(field::Key)) {
      result.weight = find_weight_(std::string(table.text(field::Key)), result);
      if (result.is_packed && result.weight && result.weight->type.dtype == DType::UInt8)
        result.weight = ops::weight_of_nibbles(result.weight);
    } else if (table.has(field::Data)) {
      const Bytes data = part_of(table.vector(field::Data), 0, result.type.byte_count(), "a constant");
      result.weight = ir::Weight::view(result.type, data.data(), blob_.owner);
    }
    return result;
  }

  ops::VariableId id(int64_t index) const {
    checked_at(function_.variables, index, "variable");
    return {static_cast<std::int32_t>(index)};
  }

  std::vector<ops::VariableId> ids(const FlatTable& table, int field) const {
    std::vector<ops::VariableId> result;
    for (const int64_t index : table.numbers<std::int32_t>(field)) result.push_back(id(index));
    return result;
  }

  static std::vector<FlatTable> children(const FlatTable& table, int field, int depth) {
    if (depth > limits::kNesting)
      fail("the blob nests more than {} deep: the file is damaged", limits::kNesting);
    return table.tables(field);
  }

  ops::Argument argument(const FlatTable& table, int depth) {
    namespace field = slot::argument;
    switch (table.get<ArgumentKind>(field::Kind)) {
      case ArgumentKind::None: return {};
      case ArgumentKind::Bool: return {table.get<int64_t>(field::Integer) != 0};
      case ArgumentKind::Int: return {table.get<int64_t>(field::Integer)};
      case ArgumentKind::Double: return {table.get<double>(field::Real)};
      case ArgumentKind::String: return {std::string(table.text(field::Text))};
      case ArgumentKind::Variable: return {id(table.get<int64_t>(field::Integer))};
      case ArgumentKind::List: return {arguments(table, field::Items, depth + 1)};
    }
    fail("an argument is of no known kind: the file is damaged");
  }

  std::vector<ops::Argument> arguments(const FlatTable& table, int field, int depth) {
    std::vector<ops::Argument> result;
    for (const FlatTable& item : children(table, field, depth)) result.push_back(argument(item, depth));
    return result;
  }

  ops::Block block(const FlatTable& table, int depth) {
    ops::Block result;
    for (const FlatTable& item : children(table, slot::block::Calls, depth)) {
      ops::Call& call = result.emplace_back();
      call.name = item.text(slot::call::Name);
      call.overload = item.text(slot::call::Overload);
      call.origin = item.text(slot::call::Origin);
      call.arguments = arguments(item, slot::call::Arguments, depth);
      call.results = ids(item, slot::call::Results);
      for (const FlatTable& inner : children(item, slot::call::Blocks, depth)) {
        call.blocks.push_back(block(inner, depth + 1));
      }
    }
    return result;
  }

  const SharedBytes& blob_;
  const FindWeight& find_weight_;

  ops::Function function_;
};

}  // namespace

TensorType stored_type(const ops::Variable& variable) {
  if (!variable.is_packed) return variable.type;
  TensorType type{DType::UInt8, variable.type.shape};
  type.shape.back() /= 2;
  return type;
}

bool is_blob(Bytes bytes) { return has_magic(bytes, 4, kIdentifier); }

Routine read(const SharedBytes& blob, const FindWeight& find_weight) {
  return BlobReader(blob, find_weight).read();
}

}  // namespace ingot::formats::blob
