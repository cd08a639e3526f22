#include "formats/pte/copy.h"

#include <algorithm>

namespace ingot::formats::pte {
namespace {

struct FieldShape;
/// The fields of a table, by slot.
using TableShape = std::vector<FieldShape>;

struct FieldShape {
  enum class Kind : std::uint8_t { Number, Text, Numbers, Table, Tables, Choice };
  Kind kind;
  std::size_t width = 0;
  /// One, or for a choice one for each tag; its tag is in the slot before.
  std::vector<TableShape> tables;
};

FieldShape number_field(std::size_t width) { return {FieldShape::Kind::Number, width}; }
FieldShape numbers_field(std::size_t width) { return {FieldShape::Kind::Numbers, width}; }
FieldShape text_field() { return {FieldShape::Kind::Text}; }
FieldShape table_field(const TableShape& shape) { return {FieldShape::Kind::Table, 0, {1, shape}}; }
FieldShape tables_field(const TableShape& shape) { return {FieldShape::Kind::Tables, 0, {1, shape}}; }
TableShape choice_of(std::vector<TableShape> alternatives) {
  return {number_field(1), {FieldShape::Kind::Choice, 0, std::move(alternatives)}};
}

/// The meaning of the fields that Ingot reads is in slots.h; a copy needs only their widths.
std::map<TableKind, TableShape> describe_tables() {
  const FieldShape text = text_field();
  const FieldShape int8 = number_field(1);
  const FieldShape int32 = number_field(4);
  const FieldShape int64 = number_field(8);
  const FieldShape bytes = numbers_field(1);
  const FieldShape int32s = numbers_field(4);
  const FieldShape int64s = numbers_field(8);

  const FieldShape allocation = table_field({int32, int32, int32});
  const FieldShape extra = table_field({int64, text, int8, int8, int8});
  const TableShape tensor{int8, int32, int32s, bytes, int8, int32, allocation, int8, int8, extra};
  const TableShape value = choice_of(
      {{}, {int64}, {int8}, {int64}, tensor, {text}, {int64s}, {int64s}, {bytes}, {int32s}, {int32s}});
  const TableShape delegate_call{int32, int32s, tables_field({allocation, int64})};
  const TableShape instruction =
      choice_of({{int32, int32s}, delegate_call, {int32, int32}, {int32, int32}, {int32}});
  const TableShape stack_trace{tables_field({text, int32, text, text})};
  const TableShape chain{int32s, int32s, tables_field(instruction), tables_field(stack_trace)};
  const TableShape delegate{text, table_field({int8, int32}), tables_field({text, bytes})};
  const TableShape method{text,
                          table_field({text, text}),
                          tables_field(value),
                          int32s,
                          int32s,
                          tables_field(chain),
                          tables_field({text, text}),
                          tables_field(delegate),
                          int64s,
                          tables_field({int32, int8, int8})};
  const TableShape offsets{int32, int64s};
  const TableShape named{text, int32};
  const TableShape program{int32,
                           tables_field(method),
                           tables_field({bytes}),
                           tables_field({bytes}),
                           tables_field({int64, int64}),
                           table_field(offsets),
                           tables_field(offsets),
                           tables_field(named)};

  const FieldShape bundled =
      tables_field(choice_of({{int8, int32s, bytes, bytes}, {int64}, {int8}, {int64}}));
  const TableShape bundle{int32, tables_field({text, tables_field({bundled, bundled})}), bytes};
  return {{TableKind::Program, program},
          {TableKind::Method, method},
          {TableKind::Delegate, delegate},
          {TableKind::NamedData, named},
          {TableKind::Bundle, bundle}};
}

FlatWriter::Object copy_fields(FlatWriter& writer, const TableShape& shape, const FlatTable& table,
                               const Replacements& replacements = {});

FlatWriter::Field copy_field(FlatWriter& writer, const FieldShape& shape, const FlatTable& table, int slot) {
  switch (shape.kind) {
    case FieldShape::Kind::Number:
      if (shape.width == 1) return {slot, table.get<std::uint8_t>(slot)};
      if (shape.width == 4) return {slot, table.get<std::uint32_t>(slot)};
      return {slot, table.get<std::uint64_t>(slot)};
    case FieldShape::Kind::Text: return {slot, writer.text(table.text(slot))};
    case FieldShape::Kind::Numbers: {
      const Bytes elements = table.vector(slot, shape.width);
      table.spend(elements.size());
      // Long runs of bytes are tensors, which ExecuTorch uses where they lie.
      const bool may_be_data = shape.width == 1 && elements.size() > 1;
      return {slot, writer.vector(elements, shape.width, may_be_data ? 16 : shape.width)};
    }
    case FieldShape::Kind::Table: return {slot, copy_fields(writer, shape.tables[0], table.table(slot))};
    case FieldShape::Kind::Choice: {
      const TableShape& chosen = checked_at(shape.tables, table.get<std::uint8_t>(slot - 1) - 1, "kind");
      return {slot, copy_fields(writer, chosen, table.table(slot))};
    }
    case FieldShape::Kind::Tables: break;
  }
  std::vector<FlatWriter::Object> copies;
  for (const FlatTable& item : table.tables(slot))
    copies.push_back(copy_fields(writer, shape.tables[0], item));
  return {slot, writer.tables(copies)};
}

FlatWriter::Object copy_fields(FlatWriter& writer, const TableShape& shape, const FlatTable& table,
                               const Replacements& replacements) {
  if (table.slot_count() > std::ssize(shape)) {
    fail_unsupported("it has fields that this Ingot does not know and would lose; upgrade Ingot");
  }
  std::vector<FlatWriter::Field> fields;
  for (int slot = 0; slot < std::ssize(shape); ++slot) {
    if (const auto replacement = replacements.find(slot); replacement != replacements.end()) {
      fields.emplace_back(slot, replacement->second);
    } else if (table.has(slot)) {
      fields.push_back(copy_field(writer, shape[slot], table, slot));
    }
  }
  return writer.table(std::move(fields));
}

}  // namespace

FlatWriter::Object copy_table(FlatWriter& writer, TableKind kind, const FlatTable& table,
                              const Replacements& replacements) {
  static const std::map<TableKind, TableShape> shapes = describe_tables();
  return copy_fields(writer, shapes.at(kind), table.metered(), replacements);
}

}  // namespace ingot::formats::pte
