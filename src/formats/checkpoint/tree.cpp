#include "formats/checkpoint/tree.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/types.h"
#include "formats/checkpoint/limits.h"

namespace ingot::checkpoint {
namespace {

void mark_reachable(const Tree& tree, ValueId id, int depth, std::vector<bool>& marks) {
  const Value& value = tree[id];
  if (marks[index_of(id)]) return;
  if (depth > limits::kDepth) fail_too_deep();
  marks[index_of(id)] = true;
  for (const ValueId child : children_of(value)) mark_reachable(tree, child, depth + 1, marks);
}

std::string quote_briefly(std::string_view text) {
  std::size_t length = std::min<std::size_t>(text.size(), 60);
  while (length > 0 && length < text.size() && (text[length] & 0xc0) == 0x80) --length;
  std::string shown(text.substr(0, length));
  std::replace_if(
      shown.begin(), shown.end(), [](unsigned char letter) { return letter < ' '; }, ' ');
  return fmt::format("'{}{}'", shown, length < text.size() ? "..." : "");
}

class Describer {
 public:
  Describer(const Tree& tree, int levels) : tree_(tree), levels_(levels) {}

  std::string operator()(std::monostate /*none*/) const { return "None"; }
  std::string operator()(bool value) const { return value ? "True" : "False"; }
  std::string operator()(int64_t value) const { return std::to_string(value); }
  std::string operator()(const BigInt& value) const {
    return fmt::format("<int of {} bytes>", value.bytes.size());
  }
  std::string operator()(const std::string& text) const { return quote_briefly(text); }
  std::string operator()(const Bytes& bytes) const { return fmt::format("<{} bytes>", bytes.content.size()); }
  std::string operator()(const Dict& dict) const { return fmt::format("<dict of {}>", dict.entries.size()); }
  std::string operator()(const Global& global) const {
    return fmt::format("{:.200}.{:.200}", global.module, global.name);
  }

  std::string operator()(double value) const {
    const std::string text = fmt::format("{}", value);
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
  }

  std::string operator()(const Sequence& sequence) const {
    constexpr std::array<std::string_view, 4> kBrackets = {"[]", "()", "{}", "{}"};
    constexpr std::size_t kShown = 6;
    const std::size_t count = levels_ > 0 ? std::min(sequence.items.size(), kShown) : 0;
    std::string text;
    for (std::size_t index = 0; index < count; ++index) {
      text += (index > 0 ? ", " : "") + inner(sequence.items[index]);
    }
    if (count < sequence.items.size()) text += count > 0 ? ", ..." : "...";
    const std::string_view brackets = kBrackets.at(static_cast<std::size_t>(sequence.kind));
    return brackets[0] + text + brackets[1];
  }

  std::string operator()(const Object& object) const {
    return levels_ > 0 ? fmt::format("<{} object>", inner(object.callable)) : "<object>";
  }

  std::string operator()(const TensorValue& value) const {
    return fmt::format("<tensor {}>", to_string(TensorType{value.tensor.dtype(), value.tensor.shape()}));
  }

 private:
  std::string inner(ValueId id) const { return std::visit(Describer(tree_, levels_ - 1), tree_[id]); }

  const Tree& tree_;
  int levels_;
};

}  // namespace

ValueId Tree::add(Value value) {
  if (values.size() >= limits::kValues) {
    fail("it holds more values than the limit of {}; keep bulk data in tensors", limits::kValues);
  }
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

const Value& Tree::operator[](ValueId id) const {
  if (index_of(id) >= values.size()) fail("a tree of {} values has no value {}", values.size(), index_of(id));
  return values[index_of(id)];
}

Value& Tree::operator[](ValueId id) { return const_cast<Value&>(std::as_const(*this)[id]); }

std::optional<ValueId> Tree::find(ValueId dict, std::string_view key) const {
  const auto* found = get_if<Dict>(*this, dict);
  if (found == nullptr) return std::nullopt;
  for (const auto& [name, value] : found->entries) {
    const auto* text = get_if<std::string>(*this, name);
    if (text != nullptr && *text == key) return value;
  }
  return std::nullopt;
}

bool is_global(const Tree& tree, ValueId id, std::string_view module, std::string_view name) {
  const auto* global = get_if<Global>(tree, id);
  return global != nullptr && global->name == name &&
         (global->module == module || (module == "builtins" && global->module == "__builtin__"));
}

std::vector<ValueId> children_of(const Value& value) {
  std::vector<ValueId> children;
  const auto add = [&](std::optional<ValueId> id) {
    if (id) children.push_back(*id);
  };
  const auto add_entries = [&](const Entries& entries) {
    for (const auto& [key, item] : entries) children.insert(children.end(), {key, item});
  };
  if (const auto* sequence = std::get_if<Sequence>(&value)) {
    children = sequence->items;
  } else if (const auto* dict = std::get_if<Dict>(&value)) {
    add_entries(dict->entries);
    add(dict->attributes);
  } else if (const auto* object = std::get_if<Object>(&value)) {
    children = {object->callable, object->arguments};
    children.insert(children.end(), object->items.begin(), object->items.end());
    add_entries(object->entries);
    add(object->state);
  } else if (const auto* tensor = std::get_if<TensorValue>(&value)) {
    add(tensor->subclass);
    add(tensor->quantizer);
    add(tensor->attributes);
  }
  return children;
}

std::vector<bool> reachable_values(const Tree& tree) {
  std::vector<bool> marks(tree.values.size());
  mark_reachable(tree, tree.root, 0, marks);
  return marks;
}

void fail_too_deep() { fail("its nesting is deeper than the limit of {} levels", limits::kDepth); }

std::string describe(const Tree& tree, ValueId id) { return std::visit(Describer(tree, 2), tree[id]); }

}  // namespace ingot::checkpoint
