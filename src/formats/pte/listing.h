#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "core/types.h"
#include "formats/common/flat_table.h"

// A method as the file lists it: values, and instructions that name them by index.
namespace ingot::formats::pte {

/// An arena and an offset in it.
using Place = std::pair<std::uint32_t, std::uint64_t>;

struct TensorValue {
  TensorType type;
  /// The dims from outermost to innermost in memory.
  Shape dim_order;
  bool dynamic = false;
  /// Of its bytes among the constants, or with a place among the initial values; 0 if it has none.
  std::uint32_t data_index = 0;
  std::uint64_t mutable_segment = 0;
  std::optional<Place> place;
  std::string name;
  /// Its bytes are in a data file, under `name`.
  bool external = false;
};

/// Indices of other values; -1 stands for None.
struct ValueList {
  std::vector<int64_t> items;
  bool of_tensors = false;
  bool operator==(const ValueList&) const = default;
};

using Value = std::variant<std::monostate, int64_t, bool, double, std::string, TensorValue, ValueList,
                           std::vector<double>, std::vector<bool>>;

/// Int64, Float64 or Bool, if it is a number.
std::optional<DType> number_dtype(const Value& value);

/// The operator with which a map or scan stacks its results: (stack, row, position).
inline constexpr std::string_view kAppendRow = "executorch_prim::et_copy_index";

struct Instruction {
  enum class Kind : std::uint8_t { Kernel = 1, Delegate, Move, JumpIfFalse, Free };
  Kind kind;
  /// The operator, the delegate, the value moved or the condition.
  int subject = 0;
  /// The value moved to, or the instruction jumped to.
  int destination = 0;
  std::vector<int64_t> arguments;
  std::string source_line;
};

struct Delegate {
  std::string backend;
  bool in_segment = false;
  std::uint32_t index = 0;
  /// The record of the whole method's symbols, if Ingot's partitioner left it in this one's compile specs.
  Bytes method_sizes;
  /// Likewise the names of its parameters, inputs and outputs.
  Bytes method_names;
};

struct Listing {
  std::vector<Value> values;
  std::vector<int64_t> inputs;
  std::vector<int64_t> outputs;
  /// How the inputs and the outputs are nested, as PyTorch wrote that down.
  std::string input_tree;
  std::string output_tree;
  std::vector<Instruction> instructions;
  /// As "aten::add.out".
  std::vector<std::string> operators;
  std::vector<Delegate> delegates;
  /// For each value, whether an instruction or a list names it.
  std::vector<bool> is_used;

  const Value& value(int64_t index) const { return checked_at(values, index, "value"); }
  const TensorValue* tensor(int64_t index) const { return std::get_if<TensorValue>(&value(index)); }
};

Listing decode_listing(const FlatTable& method);
std::vector<Delegate> decode_delegates(const FlatTable& method);

/// Checks that it is a permutation; an empty one becomes the identity.
Shape checked_dim_order(Shape dim_order, int rank);

}  // namespace ingot::formats::pte
