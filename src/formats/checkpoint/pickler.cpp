#include "formats/checkpoint/pickler.h"

#include <limits>
#include <unordered_map>

#include "core/types.h"
#include "formats/checkpoint/bytes.h"
#include "formats/checkpoint/dtypes.h"
#include "formats/checkpoint/limits.h"
#include "formats/checkpoint/opcodes.h"
#include "formats/checkpoint/tree.h"
#include "formats/checkpoint/values.h"

namespace ingot::checkpoint {
namespace {

std::string code_points_from_bytes(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) {
    if (byte >= 0x80) text += static_cast<char>(0xc0 | (byte >> 6));
    text += static_cast<char>(byte >= 0x80 ? 0x80 | (byte & 0x3f) : byte);
  }
  return text;
}

/// torch.load(weights_only=True) refuses frozenset. Sets can stand in for them unless one is hashed, and
/// there is no point if the tree has other classes that it refuses.
bool can_thaw_sets(const Tree& tree, const std::vector<bool>& reachable) {
  std::vector<ValueId> hashed;
  for (std::size_t index = 0; index < reachable.size(); ++index) {
    if (!reachable[index]) continue;
    if (const auto* global = std::get_if<Global>(&tree.values[index])) {
      if (global->module != "torch" && global->module != "builtins" && global->module != "__builtin__")
        return false;
    } else if (const auto* dict = std::get_if<Dict>(&tree.values[index])) {
      for (const auto& entry : dict->entries) hashed.push_back(entry.first);
    } else if (const auto* set = std::get_if<Sequence>(&tree.values[index]);
               set && set->kind >= Sequence::Kind::Set) {
      hashed.insert(hashed.end(), set->items.begin(), set->items.end());
    }
  }
  std::vector<bool> seen(reachable.size());
  while (!hashed.empty()) {
    const ValueId id = hashed.back();
    hashed.pop_back();
    const auto* sequence = get_if<Sequence>(tree, id);
    if (sequence == nullptr || seen[index_of(id)]) continue;
    if (sequence->kind == Sequence::Kind::FrozenSet) return false;
    seen[index_of(id)] = true;
    hashed.insert(hashed.end(), sequence->items.begin(), sequence->items.end());
  }
  return true;
}

/// Writes the parts of a pickle that need no knowledge of the tree.
class PickleStream {
 public:
  std::string bytes;

  void op(Opcode opcode) { append_field(bytes, opcode); }
  void boolean(bool value) { op(value ? Opcode::True : Opcode::False); }

  template <class T>
  void op(Opcode opcode, T operand) {
    op(opcode);
    append_field(bytes, operand);
  }

  void integer(int64_t value) {
    if (value >= 0 && value <= 0xff) return op<std::uint8_t>(Opcode::Int1, value);
    if (value == static_cast<std::int32_t>(value)) return op(Opcode::Int4, static_cast<std::int32_t>(value));
    op<std::uint8_t>(Opcode::Long1, sizeof value);
    append_field(bytes, value);
  }

  void big_integer(std::string_view value) {
    if (value.size() > 0xff) return counted(Opcode::Long4, value);
    op<std::uint8_t>(Opcode::Long1, value.size());
    bytes += value;
  }

  void text(std::string_view value) { counted(Opcode::Text4, value); }

  void shape(const Shape& extents) {
    op(Opcode::Mark);
    for (const int64_t extent : extents) integer(extent);
    op(Opcode::Tuple);
  }

  void global(std::string_view module, std::string_view name) {
    // Protocol 2 cannot name a nested class.
    if (const std::size_t dot = name.rfind('.'); dot != std::string_view::npos && name.size() < 1000) {
      return call("builtins", "getattr", [&] {
        global(module, name.substr(0, dot));
        text(name.substr(dot + 1));
      });
    }
    if (module.find('\n') != std::string_view::npos || name.find('\n') != std::string_view::npos) {
      fail("the name of a class has a line break");
    }
    op(Opcode::Global);
    bytes += fmt::format("{}\n{}\n", module, name);
  }

  void tuple(const std::function<void()>& write_items) {
    op(Opcode::Mark);
    write_items();
    op(Opcode::Tuple);
  }

  void call(std::string_view module, std::string_view name, const std::function<void()>& write_arguments) {
    global(module, name);
    tuple(write_arguments);
    op(Opcode::Reduce);
  }

  void ordered_dict() {
    call("collections", "OrderedDict", [] {});
  }

 private:
  void counted(Opcode opcode, std::string_view value) {
    if (value.size() > std::numeric_limits<std::uint32_t>::max()) {
      fail_unsupported("a text or bytes value of {} bytes is beyond protocol 2; store it as a tensor",
                       value.size());
    }
    op<std::uint32_t>(opcode, value.size());
    bytes += value;
  }
};

class Pickler {
 public:
  Pickler(const Tree& tree, const SaveOptions& options)
      : tree_(tree), options_(options), uses_(tree.values.size()) {}

  Pickled run() && {
    survey();
    out_.op<std::uint8_t>(Opcode::Protocol, 2);
    write(tree_.root);
    out_.op(Opcode::Stop);
    return {std::move(out_.bytes), std::move(storages_), thawed_a_set_};
  }

 private:
  struct StorageUse {
    std::optional<std::size_t> key;
    /// Empty if its tensors differ in dtype, or theirs has no storage class: it is then saved untyped.
    std::optional<DType> dtype;
  };

  /// Finds the values that occur more than once, and how each storage is viewed.
  void survey() {
    const std::vector<bool> reachable = reachable_values(tree_);
    can_thaw_sets_ = can_thaw_sets(tree_, reachable);
    uses_[index_of(tree_.root)] = 1;
    for (std::size_t index = 0; index < reachable.size(); ++index) {
      if (!reachable[index]) continue;
      for (const ValueId child : children_of(tree_.values[index])) {
        if (uses_[index_of(child)] < 2) ++uses_[index_of(child)];
      }
      const auto* value = std::get_if<TensorValue>(&tree_.values[index]);
      if (value == nullptr) continue;
      if (!value->tensor.defined()) fail("a tensor is undefined");
      const DType dtype = value->tensor.dtype();
      const Storage* storage = value->tensor.storage().get();
      StorageUse& use = storage_uses_.try_emplace(storage, StorageUse{std::nullopt, dtype}).first->second;
      if (use.dtype != dtype || storage_class_of(dtype).empty() || storage->size % size_of(dtype) != 0) {
        use.dtype.reset();
      }
    }
  }

  void write(ValueId id) {
    if (recall(id)) return;
    // A cycle through a tuple is entered twice before it closes.
    if (++depth_ > 2 * limits::kDepth) fail_too_deep();
    std::visit([&](const auto& value) { this->write(id, value); }, tree_[id]);
    --depth_;
  }

  bool recall(ValueId id) {
    const auto found = memo_.find(id);
    if (found != memo_.end()) out_.op(Opcode::Get4, found->second);
    return found != memo_.end();
  }

  /// Call with the value on top of the stack. False if a cycle has written it meanwhile; that one replaces
  /// it.
  bool remember(ValueId id) {
    if (uses_[index_of(id)] < 2) return true;
    const auto [entry, is_new] = memo_.emplace(id, memo_.size());
    if (!is_new) out_.op(Opcode::Pop);
    out_.op(is_new ? Opcode::Put4 : Opcode::Get4, entry->second);
    return is_new;
  }

  void write(ValueId /*id*/, std::monostate /*none*/) { out_.op(Opcode::None); }
  void write(ValueId /*id*/, bool value) { out_.boolean(value); }
  void write(ValueId /*id*/, int64_t value) { out_.integer(value); }
  void write(ValueId /*id*/, double value) {
    out_.op(Opcode::Float, __builtin_bswap64(std::bit_cast<std::uint64_t>(value)));
  }

  void write(ValueId id, const BigInt& value) {
    out_.big_integer(value.bytes);
    remember(id);
  }

  void write(ValueId id, const std::string& text) {
    out_.text(text);
    remember(id);
  }

  void write(ValueId id, const Bytes& bytes) {
    out_.call("_codecs", "encode", [&] {
      out_.text(code_points_from_bytes(bytes.content));
      out_.text("latin1");
    });
    remember(id);
  }

  void write(ValueId id, const Global& global) {
    out_.global(global.module, global.name);
    remember(id);
  }

  void write(ValueId id, const Sequence& sequence) {
    if (sequence.kind == Sequence::Kind::List) {
      out_.op(Opcode::EmptyList);
      remember(id);
      return append(sequence.items);
    }
    if (sequence.kind == Sequence::Kind::Tuple) {
      out_.tuple([&] { write_each(sequence.items); });
    } else {
      const bool frozen = sequence.kind == Sequence::Kind::FrozenSet;
      thawed_a_set_ |= frozen && can_thaw_sets_;
      out_.call("builtins", frozen && !can_thaw_sets_ ? "frozenset" : "set", [&] {
        out_.op(Opcode::EmptyList);
        append(sequence.items);
      });
    }
    remember(id);
  }

  void write(ValueId id, const Dict& dict) {
    if (dict.ordered || dict.attributes) {
      out_.ordered_dict();
    } else {
      out_.op(Opcode::EmptyDict);
    }
    remember(id);
    set_items(dict.entries);
    set_state(dict.attributes);
  }

  void write(ValueId id, const Object& object) {
    const auto* arguments = get_if<Sequence>(tree_, object.arguments);
    if (arguments == nullptr || arguments->kind != Sequence::Kind::Tuple)
      fail("an object's arguments are no tuple");
    write_each({object.callable, object.arguments});
    out_.op(object.uses_new ? Opcode::NewObject : Opcode::Reduce);
    if (!remember(id)) return;
    append(object.items);
    set_items(object.entries);
    set_state(object.state);
  }

  void write(ValueId id, const TensorValue& value) {
    if (value.kind == TensorValue::Kind::Storage) {
      write_bare_storage(value);
    } else if (value.kind == TensorValue::Kind::Parameter) {
      write_parameter(value);
    } else if (value.subclass || value.attributes) {
      write_subclass(value);
    } else {
      write_tensor(value, value.requires_grad);
    }
    remember(id);
  }

  void write_each(const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) write(id);
  }

  void append(const std::vector<ValueId>& items) {
    if (items.empty()) return;
    out_.op(Opcode::Mark);
    write_each(items);
    out_.op(Opcode::Appends);
  }

  void set_items(const Entries& entries) {
    if (entries.empty()) return;
    out_.op(Opcode::Mark);
    for (const auto& [key, value] : entries) write_each({key, value});
    out_.op(Opcode::SetItems);
  }

  void set_state(std::optional<ValueId> state) {
    if (!state) return;
    write(*state);
    out_.op(Opcode::Build);
  }

  void write_parameter(const TensorValue& value) {
    out_.call("torch._utils", value.attributes ? "_rebuild_parameter_with_state" : "_rebuild_parameter", [&] {
      write_tensor(value, /*requires_grad=*/false);
      out_.boolean(value.requires_grad);
      out_.ordered_dict();
      if (value.attributes) write(*value.attributes);
    });
  }

  void write_subclass(const TensorValue& value) {
    out_.call("torch._tensor", "_rebuild_from_type_v2", [&] {
      out_.global("torch._utils", rebuild_function(value));
      value.subclass ? write(*value.subclass) : out_.global("torch", "Tensor");
      out_.tuple([&] { write_rebuild_arguments(value, value.requires_grad); });
      value.attributes ? write(*value.attributes) : out_.op(Opcode::EmptyDict);
    });
  }

  void write_tensor(const TensorValue& value, bool requires_grad) {
    out_.call("torch._utils", rebuild_function(value),
              [&] { write_rebuild_arguments(value, requires_grad); });
  }

  bool is_typed(const TensorValue& value) const {
    return storage_uses_.at(value.tensor.storage().get()).dtype.has_value();
  }

  std::string_view rebuild_function(const TensorValue& value) const {
    if (!value.quantizer) return is_typed(value) ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3";
    if (!is_typed(value)) fail_unsupported("a quantised tensor shares its storage with another dtype");
    return "_rebuild_qtensor";
  }

  void write_rebuild_arguments(const TensorValue& value, bool requires_grad) {
    write_storage(value);
    out_.integer(value.tensor.offset());
    out_.shape(value.tensor.shape());
    out_.shape(value.tensor.strides());
    if (value.quantizer) write(*value.quantizer);
    out_.boolean(requires_grad);
    out_.ordered_dict();
    if (!is_typed(value)) out_.global("torch", name_of(value.tensor.dtype()));
    if (!value.negated && !value.conjugated) return;
    out_.op(Opcode::EmptyDict);
    if (value.negated) set_flag("neg");
    if (value.conjugated) set_flag("conj");
  }

  void set_flag(std::string_view name) {
    out_.text(name);
    out_.boolean(true);
    out_.op(Opcode::SetItem);
  }

  /// A storage cannot be saved as part of another, so such a part is copied.
  void write_bare_storage(TensorValue value) {
    const Tensor part = value.tensor;
    if (part.byte_count() != part.storage()->size) {
      value.tensor = Tensor::empty(part.dtype(), part.shape());
      value.tensor.copy_from(part);
      storage_uses_[value.tensor.storage().get()].dtype = storage_uses_[part.storage().get()].dtype;
    }
    write_storage(value);
  }

  void write_storage(const TensorValue& value) {
    const auto& storage = value.tensor.storage();
    StorageUse& use = storage_uses_.at(storage.get());
    if (!use.key) {
      use.key = storages_.size();
      storages_.push_back(storage);
    }
    const std::string* location = find_location(options_.locations, value.location);
    out_.tuple([&] {
      out_.text("storage");
      use.dtype ? out_.global("torch", storage_class_of(*use.dtype))
                : out_.global("torch.storage", "UntypedStorage");
      out_.text(std::to_string(*use.key));
      out_.text(location != nullptr ? *location : "cpu");
      out_.integer(static_cast<int64_t>(storage->size / size_of(use.dtype.value_or(DType::UInt8))));
    });
    out_.op(Opcode::PersistentId);
  }

  const Tree& tree_;
  const SaveOptions& options_;
  PickleStream out_;
  std::vector<std::uint8_t> uses_;  // counts up to 2
  std::unordered_map<ValueId, std::uint32_t> memo_;
  std::unordered_map<const Storage*, StorageUse> storage_uses_;
  std::vector<std::shared_ptr<const Storage>> storages_;
  int depth_ = 0;
  bool can_thaw_sets_ = false;
  bool thawed_a_set_ = false;
};

}  // namespace

Pickled pickle(const Tree& tree, const SaveOptions& options) { return Pickler(tree, options).run(); }

}  // namespace ingot::checkpoint
