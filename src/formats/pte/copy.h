#pragma once

#include <map>

#include "formats/common/flat_table.h"
#include "formats/common/flat_writer.h"

// Copies the tables of a program or bundle into a new flatbuffer, field by field.
namespace ingot::formats::pte {

/// Objects that take the place of the fields in these slots.
using Replacements = std::map<int, FlatWriter::Object>;

enum class TableKind : std::uint8_t { Program, Method, Delegate, NamedData, Bundle };

/// Refuses a table with a field that it does not know, rather than lose it.
FlatWriter::Object copy_table(FlatWriter& writer, TableKind kind, const FlatTable& table,
                              const Replacements& replacements = {});

}  // namespace ingot::formats::pte
