#include "formats/checkpoint/outline.h"

#include <algorithm>
#include <unordered_map>

#include "core/fail.h"
#include "formats/checkpoint/limits.h"

namespace ingot::checkpoint {
namespace {

std::vector<bool> values_with_tensors(const Tree& tree) {
  const std::vector<bool> reachable = reachable_values(tree);
  std::vector<std::pair<ValueId, ValueId>> parent_of;
  std::vector<ValueId> pending;
  for (std::size_t index = 0; index < tree.values.size(); ++index) {
    if (!reachable[index]) continue;
    const auto id = static_cast<ValueId>(index);
    if (get_if<TensorValue>(tree, id) != nullptr) pending.push_back(id);
    for (const ValueId child : children_of(tree[id])) {
      const Value& value = tree[child];
      if (std::holds_alternative<Sequence>(value) || std::holds_alternative<Dict>(value) ||
          std::holds_alternative<Object>(value) || std::holds_alternative<TensorValue>(value)) {
        parent_of.emplace_back(child, id);
      }
    }
  }
  std::sort(parent_of.begin(), parent_of.end());

  std::vector<bool> marks(tree.values.size());
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (marks[index_of(id)]) continue;
    marks[index_of(id)] = true;
    auto edge = std::lower_bound(parent_of.begin(), parent_of.end(), std::pair(id, ValueId{}));
    for (; edge != parent_of.end() && edge->first == id; ++edge) pending.push_back(edge->second);
  }
  return marks;
}

class Outliner {
 public:
  explicit Outliner(const Tree& tree)
      : tree_(tree), has_tensors_(values_with_tensors(tree)), on_path_(tree.values.size()) {}

  Outline run() && {
    const auto* dict = get_if<Dict>(tree_, tree_.root);
    if (dict != nullptr && !has_tensors_[index_of(tree_.root)]) {
      visit_entries(dict->entries, /*are_attributes=*/false);
    } else {
      visit(tree_.root);
    }
    make_names_unique();
    return std::move(outline_);
  }

 private:
  /// `is_state` marks what an object keeps as its state.
  void visit(ValueId id, bool is_state = false) {
    spend(1);
    if (on_path_[index_of(id)]) return;
    if (!has_tensors_[index_of(id)]) return note(outline_.others, id);
    if (++depth_ > limits::kDepth + 1) fail_too_deep();
    on_path_[index_of(id)] = true;
    if (const auto* tensor = get_if<TensorValue>(tree_, id)) {
      visit_tensor(id, *tensor);
    } else if (const auto* dict = get_if<Dict>(tree_, id)) {
      visit_entries(dict->entries, is_state);
      visit_state(dict->attributes);
    } else if (const auto* sequence = get_if<Sequence>(tree_, id)) {
      if (is_state && is_dict_and_slots(*sequence)) {
        for (const ValueId part : sequence->items) visit_state(part);
      } else {
        visit_items(sequence->items);
      }
    } else {
      visit_object(id, std::get<Object>(tree_[id]));
    }
    on_path_[index_of(id)] = false;
    --depth_;
  }

  void visit_under(std::string_view step, ValueId id) {
    spend(step.size());
    const std::size_t length = path_.size();
    if (steps_++ > 0) path_ += '.';
    path_ += step;
    visit(id);
    --steps_;
    path_.resize(length);
  }

  void visit_state(std::optional<ValueId> state) {
    if (state && has_tensors_[index_of(*state)]) visit(*state, /*is_state=*/true);
  }

  void visit_items(const std::vector<ValueId>& items) {
    for (std::size_t index = 0; index < items.size(); ++index)
      visit_under(std::to_string(index), items[index]);
  }

  void visit_entries(const Entries& entries, bool are_attributes) {
    for (const auto& [key, value] : entries) {
      const auto* text = get_if<std::string>(tree_, key);
      const std::string step = text != nullptr ? *text : describe(tree_, key);
      if (has_tensors_[index_of(key)]) visit_under(step + ".key", key);
      if (are_attributes && (step == "_parameters" || step == "_buffers" || step == "_modules")) {
        spend(1);
        if (has_tensors_[index_of(value)]) visit(value);  // so a module gets its state_dict's names
      } else {
        visit_under(step, value);
      }
    }
  }

  void visit_tensor(ValueId id, const TensorValue& tensor) {
    note(outline_.tensors, id);
    if (steps_ == 0) outline_.tensors.back().name = "tensor";
    visit_state(tensor.attributes);
    if (tensor.quantizer && has_tensors_[index_of(*tensor.quantizer)])
      visit_under("quantizer", *tensor.quantizer);
  }

  void visit_object(ValueId id, const Object& object) {
    note(outline_.objects, id);
    visit_state(object.callable);
    const auto* arguments = get_if<Sequence>(tree_, object.arguments);
    if (arguments != nullptr && arguments->items.size() == 4 &&
        is_global(tree_, object.callable, "torch._tensor", "_rebuild_from_type_v2")) {
      visit_state(arguments->items[2]);
      visit_state(arguments->items[3]);  // a wrapper subclass keeps its data in its attributes
    } else if (has_tensors_[index_of(object.arguments)]) {
      visit(object.arguments);
    }
    visit_items(object.items);
    visit_entries(object.entries, /*are_attributes=*/false);
    visit_state(object.state);
  }

  bool is_dict_and_slots(const Sequence& state) const {
    return state.items.size() == 2 && get_if<Dict>(tree_, state.items[1]) != nullptr &&
           (get_if<Dict>(tree_, state.items[0]) != nullptr ||
            get_if<std::monostate>(tree_, state.items[0]) != nullptr);
  }

  void note(std::vector<NamedValue>& list, ValueId id) {
    spend(path_.size());
    if (outline_.tensors.size() >= limits::kNames) fail_too_many_paths();
    list.push_back({path_, id});
  }

  /// Each step also pays for its bookkeeping, which bounds the walk's time as well as its memory.
  void spend(std::size_t bytes) {
    spent_ += bytes + 16;
    if (spent_ > limits::kNameBytes) fail_too_many_paths();
  }

  [[noreturn]] static void fail_too_many_paths() {
    fail("the paths to its tensors exceed the limit of {} names or {} MiB; save its state_dict instead",
         limits::kNames, limits::kNameBytes / limits::kMiB);
  }

  void make_names_unique() {
    std::unordered_map<std::string, int> uses;
    for (const NamedValue& tensor : outline_.tensors) uses[tensor.name] = 0;
    for (NamedValue& tensor : outline_.tensors) {
      int& count = uses[tensor.name];
      if (++count == 1) continue;
      while (uses.contains(fmt::format("{}#{}", tensor.name, count))) ++count;
      tensor.name += fmt::format("#{}", count);
      outline_.renamed.push_back(tensor.name);
    }
  }

  const Tree& tree_;
  std::vector<bool> has_tensors_;
  std::vector<bool> on_path_;
  std::string path_;
  int steps_ = 0;
  int depth_ = 0;
  std::size_t spent_ = 0;
  Outline outline_;
};

}  // namespace

Outline outline_of(const Tree& tree) { return Outliner(tree).run(); }

}  // namespace ingot::checkpoint
