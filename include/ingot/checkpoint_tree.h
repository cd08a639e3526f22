#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ingot/tensor.h"

// What a checkpoint holds, as plain data. Values refer to each other by number, so one can appear in several
// places or inside itself, as in Python.
namespace ingot::checkpoint {

/// An index into Tree::values.
enum class ValueId : std::uint32_t {};

using Entries = std::vector<std::pair<ValueId, ValueId>>;

struct Bytes {
  std::string content;
};

/// An integer beyond 64 bits, in little-endian two's complement.
struct BigInt {
  std::string bytes;
};

/// The name of a Python class, function or constant, such as torch.float16. It is never looked up.
struct Global {
  std::string module;
  std::string name;
};

struct Sequence {
  enum class Kind : std::uint8_t { List, Tuple, Set, FrozenSet };
  Kind kind = Kind::List;
  std::vector<ValueId> items;
};

struct Dict {
  Entries entries;
  bool ordered = false;               // a collections.OrderedDict
  std::optional<ValueId> attributes;  // of an ordered one; a state_dict keeps `_metadata` there
};

/// Any other Python object, as the steps that would make it.
struct Object {
  ValueId callable{};
  ValueId arguments{};    // a tuple
  bool uses_new = false;  // made by callable.__new__ rather than by a call
  std::optional<ValueId> state;
  std::vector<ValueId> items;
  Entries entries;
};

struct TensorValue {
  enum class Kind : std::uint8_t { Tensor, Parameter, Storage };
  Tensor tensor;
  std::string location = "cpu";
  Kind kind = Kind::Tensor;
  bool requires_grad = false;
  /// The values are the stored ones negated, or conjugated. Tensors loaded by name have this applied.
  bool negated = false;
  bool conjugated = false;
  std::optional<ValueId> subclass;
  std::optional<ValueId> attributes;
  std::optional<ValueId> quantizer;  // the scheme, scales and zero points of a quantised dtype
};

/// std::monostate is None, and std::string is UTF-8 text.
using Value = std::variant<std::monostate, bool, std::int64_t, BigInt, double, std::string, Bytes, Global,
                           Sequence, Dict, Object, TensorValue>;

struct Tree {
  std::vector<Value> values;
  ValueId root{};
  /// The `__metadata__` of a safetensors file.
  std::map<std::string, std::string> metadata;

  ValueId add(Value value);
  const Value& operator[](ValueId id) const;
  Value& operator[](ValueId id);
  /// What the Dict `dict` holds under a text key.
  std::optional<ValueId> find(ValueId dict, std::string_view key) const;
};

}  // namespace ingot::checkpoint
