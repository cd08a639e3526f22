#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/common/flat_table.h"
#include "formats/mps/read.h"

namespace ingot::formats::mps {

/// Throws for a blob that is intact but does not describe the model that it was exported from.
[[noreturn]] void refuse_export(std::string_view mistake);

/// Holds a blob's values as variables while its nodes are turned into calls.
class Translator {
 public:
  Translator(const SharedBytes& blob, Layout layout);

  const std::vector<FlatTable>& nodes() const { return nodes_; }
  Layout layout() const { return layout_; }
  /// Valid until the translator is destroyed.
  const TensorType& declared(int64_t id) const { return checked_at(types_, id, "value"); }
  /// Null unless it is a constant.
  const ir::Weight* constant(int64_t id) const;

  ops::VariableId read(int64_t id) const;
  /// Conversions leave no node, so each node converts its operands.
  ops::VariableId read(int64_t id, DType dtype);
  /// The variable of a node's result. Read the node's operands first.
  ops::VariableId define(int64_t id);
  ops::VariableId temporary(TensorType type);
  /// Appends a call, and checks that it gives the declared shapes. `suspect` is the exporter's mistake that
  /// explains it if not.
  void emit(std::string_view name, std::vector<ops::Argument> arguments, std::vector<ops::VariableId> results,
            std::string_view suspect = {});

  /// The blob was exported with use_fp16.
  void prefer_half_precision() { routine_.precision = Precision::Float16; }
  Routine finish() &&;

 private:
  void define_constant(int64_t id, const FlatTable& value, Bytes data_section);

  std::shared_ptr<const void> owner_;
  Layout layout_;
  FlatTable root_;
  std::vector<FlatTable> nodes_;
  std::vector<TensorType> types_;
  std::vector<bool> is_int4_;
  std::vector<std::optional<ops::VariableId>> variables_;
  Routine routine_;
};

bool has_header(Bytes blob);

/// Appends the calls for one entry of Translator::nodes.
void translate_node(Translator& translator, const FlatTable& entry);
/// Whether the entry's meaning depends on which of the unmarked layouts it is in.
bool depends_on_layout(const FlatTable& entry);

}  // namespace ingot::formats::mps
