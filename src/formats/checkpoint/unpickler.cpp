#include "formats/checkpoint/unpickler.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "formats/checkpoint/limits.h"
#include "formats/checkpoint/opcodes.h"

namespace ingot::checkpoint {
namespace {

[[noreturn]] void fail_damaged_pickle(std::string_view cause) {
  fail("its pickle is damaged: {}; download or copy the file again", cause);
}

Value integer_from_bytes(std::string_view bytes) {
  if (bytes.size() > sizeof(std::int64_t)) return BigInt{std::string(bytes)};
  if (bytes.empty()) return std::int64_t{0};
  std::int64_t value = (bytes.back() & 0x80) != 0 ? -1 : 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

Value integer_from_decimal(std::string_view digits) {
  if (digits == "00" || digits == "01") return digits == "01";
  if (digits.ends_with('L')) digits.remove_suffix(1);
  std::int64_t value = 0;
  const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (parsed.ec != std::errc() || parsed.ptr != digits.data() + digits.size()) {
    fail_damaged_pickle("a decimal number is no 64-bit integer");
  }
  return value;
}

bool is_utf8(std::string_view text) {
  int continuations = 0;
  for (const unsigned char byte : text) {
    const int leading_ones = std::countl_one(byte);
    if ((leading_ones == 1) != (continuations > 0) || leading_ones > 4) return false;
    continuations = leading_ones > 1 ? leading_ones - 1 : continuations - leading_ones;
  }
  return continuations == 0;
}

/// Python 2 has one type for text and bytes.
Value old_string(std::string_view bytes) {
  if (is_utf8(bytes)) return std::string(bytes);
  return Bytes{std::string(bytes)};
}

Bytes bytes_from_code_points(std::string_view text) {
  std::string bytes(text.size(), '\0');
  std::size_t count = 0;
  for (std::size_t index = 0; index < text.size(); ++index) {
    auto byte = static_cast<unsigned char>(text[index]);
    if (byte >= 0x80) {
      if ((byte & 0xfe) != 0xc2 || ++index == text.size()) fail_damaged_pickle("bytes are not Latin-1");
      byte = static_cast<unsigned char>((byte << 6) | (text[index] & 0x3f));
    }
    bytes[count++] = static_cast<char>(byte);
  }
  bytes.resize(count);
  return {std::move(bytes)};
}

class Unpickler {
 public:
  Unpickler(ByteCursor& cursor, Tree& tree, const PickleHooks& hooks)
      : cursor_(cursor), tree_(tree), hooks_(hooks), budget_(cursor.rest().size()) {}

  ValueId run() {
    for (auto opcode = cursor_.read<Opcode>(); opcode != Opcode::Stop; opcode = cursor_.read<Opcode>()) {
      if (!run_stack_opcode(opcode) && !run_literal_opcode(opcode) && !run_container_opcode(opcode) &&
          !run_object_opcode(opcode)) {
        fail_damaged_pickle(fmt::format("it has the unknown opcode {:#04x}", static_cast<int>(opcode)));
      }
      if (std::max({stack_.size(), marks_.size(), memo_.size()}) > limits::kValues) {
        fail("its pickle holds more values than the limit of {}", limits::kValues);
      }
    }
    return pop();
  }

 private:
  using Kind = Sequence::Kind;

  bool run_stack_opcode(Opcode opcode) {
    switch (opcode) {
      case Opcode::Protocol: check_protocol(cursor_.read<std::uint8_t>()); break;
      case Opcode::Frame: cursor_.take(8); break;
      case Opcode::Mark: marks_.push_back(stack_.size()); break;
      case Opcode::Pop: discard(); break;
      case Opcode::PopMark: pop_to_mark(); break;
      case Opcode::Duplicate: stack_.push_back(top()); break;
      case Opcode::Put1: remember(cursor_.read<std::uint8_t>()); break;
      case Opcode::Put4: remember(cursor_.read<std::uint32_t>()); break;
      case Opcode::Memoize: remember(memo_.size()); break;
      case Opcode::Get1: recall(cursor_.read<std::uint8_t>()); break;
      case Opcode::Get4: recall(cursor_.read<std::uint32_t>()); break;
      default: return false;
    }
    return true;
  }

  bool run_literal_opcode(Opcode opcode) {
    switch (opcode) {
      case Opcode::None: push(std::monostate()); break;
      case Opcode::True: push(true); break;
      case Opcode::False: push(false); break;
      case Opcode::DecimalInt:
      case Opcode::DecimalLong: push(integer_from_decimal(cursor_.line())); break;
      case Opcode::Int1: push(std::int64_t{cursor_.read<std::uint8_t>()}); break;
      case Opcode::Int2: push(std::int64_t{cursor_.read<std::uint16_t>()}); break;
      case Opcode::Int4: push(std::int64_t{cursor_.read<std::int32_t>()}); break;
      case Opcode::Long1: push(integer_from_bytes(counted<std::uint8_t>())); break;
      case Opcode::Long4: push(integer_from_bytes(counted<std::uint32_t>())); break;
      case Opcode::Float:
        push(std::bit_cast<double>(__builtin_bswap64(cursor_.read<std::uint64_t>())));
        break;
      case Opcode::Text1: push(std::string(counted<std::uint8_t>())); break;
      case Opcode::Text4: push(std::string(counted<std::uint32_t>())); break;
      case Opcode::Text8: push(std::string(counted<std::uint64_t>())); break;
      case Opcode::OldString1: push(old_string(counted<std::uint8_t>())); break;
      case Opcode::OldString4: push(old_string(counted<std::uint32_t>())); break;
      case Opcode::Bytes1: push(Bytes{std::string(counted<std::uint8_t>())}); break;
      case Opcode::Bytes4: push(Bytes{std::string(counted<std::uint32_t>())}); break;
      case Opcode::Bytes8: push(Bytes{std::string(counted<std::uint64_t>())}); break;
      case Opcode::ByteArray8:
        push_call({"builtins", "bytearray"}, {tree_.add(Bytes{std::string(counted<std::uint64_t>())})});
        break;
      default: return false;
    }
    return true;
  }

  bool run_container_opcode(Opcode opcode) {
    switch (opcode) {
      case Opcode::EmptyTuple: push(Sequence{Kind::Tuple}); break;
      case Opcode::Single: push(Sequence{Kind::Tuple, pop_last(1)}); break;
      case Opcode::Pair: push(Sequence{Kind::Tuple, pop_last(2)}); break;
      case Opcode::Triple: push(Sequence{Kind::Tuple, pop_last(3)}); break;
      case Opcode::Tuple: push(Sequence{Kind::Tuple, pop_to_mark()}); break;
      case Opcode::EmptyList: push(Sequence{Kind::List}); break;
      case Opcode::List: push(Sequence{Kind::List, pop_to_mark()}); break;
      case Opcode::EmptySet: push(Sequence{Kind::Set}); break;
      case Opcode::FrozenSet: push(Sequence{Kind::FrozenSet, pop_to_mark()}); break;
      case Opcode::EmptyDict: push(Dict()); break;
      case Opcode::Append: append(pop_last(1)); break;
      case Opcode::Appends:
      case Opcode::AddItems: append(pop_to_mark()); break;
      case Opcode::SetItem: set_items(pop_last(2)); break;
      case Opcode::SetItems: set_items(pop_to_mark()); break;
      default: return false;
    }
    return true;
  }

  bool run_object_opcode(Opcode opcode) {
    switch (opcode) {
      case Opcode::Global: push(Global{std::string(cursor_.line()), std::string(cursor_.line())}); break;
      case Opcode::StackGlobal: push_global(pop_last(2)); break;
      case Opcode::Reduce: reduce(pop_last(2)); break;
      case Opcode::NewObject: push_new_object(pop_last(2)); break;
      case Opcode::NewObjectWithKeywords: push_call({"copyreg", "__newobj_ex__"}, pop_last(3)); break;
      case Opcode::OldObject: push_old_object(pop_to_mark()); break;
      case Opcode::Build: set_state(pop()); break;
      case Opcode::PersistentId:
        if (!hooks_.resolve)
          fail("it is a pickle without its storages; open the checkpoint that it came from");
        stack_.push_back(hooks_.resolve(pop()));
        break;
      default: return false;
    }
    return true;
  }

  static void check_protocol(int protocol) {
    if (protocol > 5) fail_unsupported("it uses pickle protocol {}; save it with protocol 2 to 5", protocol);
  }

  template <class Count>
  std::string_view counted() {
    return cursor_.take(cursor_.read<Count>());
  }

  void push(Value value) { stack_.push_back(tree_.add(std::move(value))); }

  std::size_t depth_above_mark() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  void require_operands(std::size_t count) const {
    if (depth_above_mark() < count) fail_damaged_pickle("an opcode lacks its operands");
  }

  ValueId top() const {
    require_operands(1);
    return stack_.back();
  }

  ValueId pop() {
    const ValueId id = top();
    stack_.pop_back();
    return id;
  }

  std::vector<ValueId> pop_last(std::size_t count) {
    require_operands(count);
    std::vector<ValueId> ids(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return ids;
  }

  std::vector<ValueId> pop_to_mark() {
    if (marks_.empty()) fail_damaged_pickle("an opcode lacks its mark");
    std::vector<ValueId> ids = pop_last(depth_above_mark());
    marks_.pop_back();
    return ids;
  }

  void discard() {
    if (depth_above_mark() == 0) {
      pop_to_mark();
    } else {
      pop();
    }
  }

  void remember(std::size_t slot) { memo_[slot] = top(); }

  void recall(std::size_t slot) {
    const auto found = memo_.find(slot);
    if (found == memo_.end()) fail_damaged_pickle("it refers to a value that it never stored");
    stack_.push_back(found->second);
  }

  void append(const std::vector<ValueId>& ids) {
    budget_.spend(ids.size() * sizeof(ValueId));
    Value& target = tree_[top()];
    std::vector<ValueId>* items = nullptr;
    if (auto* object = std::get_if<Object>(&target)) items = &object->items;
    if (auto* sequence = std::get_if<Sequence>(&target)) {
      if (sequence->kind == Kind::List || sequence->kind == Kind::Set) items = &sequence->items;
    }
    if (items == nullptr) fail_damaged_pickle("it appends to something that is no list");
    items->insert(items->end(), ids.begin(), ids.end());
  }

  void set_items(const std::vector<ValueId>& ids) {
    budget_.spend(ids.size() * sizeof(ValueId));
    Value& target = tree_[top()];
    Entries* entries = nullptr;
    if (auto* object = std::get_if<Object>(&target)) entries = &object->entries;
    if (auto* dict = std::get_if<Dict>(&target)) entries = &dict->entries;
    if (entries == nullptr || ids.size() % 2 != 0) fail_damaged_pickle("a dict is malformed");
    for (std::size_t index = 0; index < ids.size(); index += 2)
      entries->emplace_back(ids[index], ids[index + 1]);
  }

  void set_state(ValueId state) {
    Value& target = tree_[top()];
    if (auto* object = std::get_if<Object>(&target)) {
      object->state = state;
    } else if (auto* dict = std::get_if<Dict>(&target); dict != nullptr && dict->ordered) {
      dict->attributes = state;
    } else {
      fail_damaged_pickle("it sets the state of something that is no object");
    }
  }

  void push_global(const std::vector<ValueId>& names) {
    const auto* module = get_if<std::string>(tree_, names[0]);
    const auto* name = get_if<std::string>(tree_, names[1]);
    if (module == nullptr || name == nullptr) fail_damaged_pickle("the name of a class is no text");
    budget_.spend(module->size() + name->size());
    push(Global{*module, *name});
  }

  void push_call(Global callable, std::vector<ValueId> arguments) {
    push(Object{tree_.add(std::move(callable)), tree_.add(Sequence{Kind::Tuple, std::move(arguments)})});
  }

  const std::vector<ValueId>& arguments_in(ValueId id) const {
    const auto* tuple = get_if<Sequence>(tree_, id);
    if (tuple == nullptr || tuple->kind != Kind::Tuple)
      fail_damaged_pickle("a call's arguments are no tuple");
    return tuple->items;
  }

  void push_new_object(const std::vector<ValueId>& parts) {
    arguments_in(parts[1]);
    push(Object{parts[0], parts[1], /*uses_new=*/true});
  }

  /// An instance of one of Python 2's classic classes.
  void push_old_object(const std::vector<ValueId>& parts) {
    if (parts.empty()) fail_damaged_pickle("an object has no class");
    const ValueId arguments = tree_.add(Sequence{Kind::Tuple, {parts.begin() + 1, parts.end()}});
    push(Object{parts[0], arguments, /*uses_new=*/parts.size() == 1});
  }

  void reduce(const std::vector<ValueId>& parts) {
    if (std::optional<Value> builtin = call_builtin(parts[0], arguments_in(parts[1]))) {
      push(std::move(*builtin));
    } else if (const auto known = hooks_.call ? hooks_.call(parts[0], parts[1]) : std::nullopt) {
      stack_.push_back(*known);
    } else {
      push(Object{parts[0], parts[1]});
    }
  }

  /// The calls that stand in for types which the older protocols have no opcode for.
  std::optional<Value> call_builtin(ValueId callable, const std::vector<ValueId>& arguments) {
    if (is_global(tree_, callable, "collections", "OrderedDict")) return ordered_dict(arguments);
    if (is_global(tree_, callable, "builtins", "bytes") && arguments.empty()) return Bytes();
    if (is_global(tree_, callable, "_codecs", "encode") && arguments.size() == 2) {
      const auto* text = get_if<std::string>(tree_, arguments[0]);
      const auto* codec = get_if<std::string>(tree_, arguments[1]);
      if (text == nullptr || codec == nullptr || *codec != "latin1") return std::nullopt;
      budget_.spend(text->size());
      return bytes_from_code_points(*text);
    }
    const bool frozen = is_global(tree_, callable, "builtins", "frozenset");
    if ((frozen || is_global(tree_, callable, "builtins", "set")) && arguments.size() == 1) {
      const auto* list = get_if<Sequence>(tree_, arguments[0]);
      if (list == nullptr) return std::nullopt;
      budget_.spend(list->items.size() * sizeof(ValueId));
      return Sequence{frozen ? Kind::FrozenSet : Kind::Set, list->items};
    }
    return std::nullopt;
  }

  std::optional<Value> ordered_dict(const std::vector<ValueId>& arguments) {
    Dict dict = {.ordered = true};
    if (arguments.empty()) return dict;
    const auto* pairs = get_if<Sequence>(tree_, arguments[0]);  // as Python 2 passes the items
    if (pairs == nullptr) return std::nullopt;
    budget_.spend(pairs->items.size() * 2 * sizeof(ValueId));
    for (const ValueId id : pairs->items) {
      const auto* pair = get_if<Sequence>(tree_, id);
      if (pair == nullptr || pair->items.size() != 2) return std::nullopt;
      dict.entries.emplace_back(pair->items[0], pair->items[1]);
    }
    return dict;
  }

  ByteCursor& cursor_;
  Tree& tree_;
  const PickleHooks& hooks_;
  CopyBudget budget_;
  std::vector<ValueId> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::size_t, ValueId> memo_;
};

}  // namespace

CopyBudget::CopyBudget(std::size_t pickle_size) : left_(limits::copied_bytes(pickle_size)) {}

void CopyBudget::spend(std::size_t bytes) {
  if (bytes > left_) fail("its pickle repeats values beyond the limit for a file of its size");
  left_ -= bytes;
}

ValueId unpickle(ByteCursor& cursor, Tree& tree, const PickleHooks& hooks) {
  return Unpickler(cursor, tree, hooks).run();
}

}  // namespace ingot::checkpoint
