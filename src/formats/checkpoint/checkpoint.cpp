#include "ingot/checkpoint.h"

#include <algorithm>
#include <atomic>
#include <unordered_map>

#include "core/memory_limit.h"
#include "formats/checkpoint/loader.h"
#include "formats/checkpoint/outline.h"
#include "formats/checkpoint/readers.h"
#include "formats/checkpoint/values.h"
#include "formats/checkpoint/writers.h"
#include "ingot_internal/text.h"

namespace ingot::checkpoint {

struct File::State {
  std::string path;
  std::string_view format;
  Contents contents;
  std::vector<TensorInfo> tensors;
  std::vector<std::string> other_values;
  std::unordered_map<std::string, ValueId> ids;
  /// By record, so that loading many views of one storage singly checks it once.
  mutable std::vector<std::atomic<bool>> verified;
};

namespace {

void drop_unreachable_values(Tree& tree) {
  const std::vector<bool> reachable = reachable_values(tree);
  for (std::size_t index = 0; index < reachable.size(); ++index) {
    if (!reachable[index]) tree.values[index] = std::monostate();
  }
}

void list_contents(File::State& state) {
  const Tree& tree = state.contents.tree;
  const Outline outline = outline_of(tree);
  for (const auto& [name, id] : outline.tensors) {
    const auto& value = std::get<TensorValue>(tree[id]);
    const Tensor& tensor = value.tensor;
    state.tensors.push_back({name, tensor.dtype(), tensor.shape(), tensor.strides(), tensor.offset(),
                             state.contents.record_number(tensor), tensor.storage()->size, value.location});
    state.ids.emplace(name, id);
  }
  for (const auto& [name, id] : outline.others) {
    state.other_values.push_back((name.empty() ? "" : name + " = ") + describe(tree, id));
  }
  for (const auto& [key, text] : tree.metadata) {
    state.other_values.push_back(fmt::format("__metadata__.{} = '{}'", key, text));
  }
}

Tensor view_in(std::shared_ptr<const Storage> storage, const Tensor& view) {
  return {std::move(storage), view.dtype(), view.shape(), view.strides(), view.offset()};
}

/// Replaces the placeholders under `values` with their records' bytes.
void load_storages(const File::State& state, const std::vector<TensorValue*>& values,
                   const MapLocation& map_location, Mapping mapping, bool verify) {
  std::vector<LoadRequest> requests;
  std::unordered_map<std::size_t, std::size_t> request_of_record;
  for (const TensorValue* value : values) {
    const std::size_t record = state.contents.record_number(value->tensor);
    if (request_of_record.emplace(record, requests.size()).second) {
      requests.push_back({&state.contents.records()[record], map_location(value->location)});
    }
  }
  const bool unchecked = std::any_of(request_of_record.begin(), request_of_record.end(),
                                     [&](const auto& entry) { return !state.verified[entry.first]; });
  const auto storages =
      in_context(state.path, [&] { return load_records(requests, mapping, verify && unchecked); });
  for (TensorValue* value : values) {
    const std::size_t record = state.contents.record_number(value->tensor);
    if (verify) state.verified[record] = true;
    value->tensor = view_in(storages[request_of_record[record]], value->tensor);
  }
}

Tree load_tree(const File::State& state, const MapLocation& map_location, Mapping mapping, bool verify) {
  Tree tree = state.contents.tree;
  std::vector<TensorValue*> values;
  for (Value& value : tree.values) {
    if (auto* tensor = std::get_if<TensorValue>(&value)) values.push_back(tensor);
  }
  load_storages(state, values, map_location, mapping, verify);
  return tree;
}

Tensor with_signs_applied(const TensorValue& value) {
  if (!value.negated && !value.conjugated) return value.tensor;
  check_expansion(value.tensor.byte_count(), value.tensor.storage()->size);
  return host_values(value).to(value.tensor.device());
}

bool is_safetensors_path(const std::string& path) {
  if (has_suffix(path, ".safetensors")) return true;
  for (const std::string_view suffix : {".pt", ".pth", ".bin", ".ckpt", ".tar"}) {
    if (has_suffix(path, suffix)) return false;
  }
  fail(
      "{}: its suffix names no checkpoint format; use .safetensors, or .pt, .pth, .bin, .ckpt or .tar for "
      "torch.save's",
      path);
}

}  // namespace

MapLocation::MapLocation(Device device)
    : function_([device](const std::string& /*tag*/) { return device; }) {}

MapLocation::MapLocation(std::map<std::string, Device> table)
    : function_([table = std::move(table)](const std::string& tag) {
        const Device* device = find_location(table, tag);
        return device != nullptr ? *device : Device::cpu();
      }) {}

MapLocation::MapLocation(std::function<Device(const std::string&)> function)
    : function_(std::move(function)) {}

Device MapLocation::operator()(const std::string& tag) const {
  return function_ ? function_(tag) : Device::cpu();
}

File File::open(const std::string& path) {
  return reporting_exhaustion(path, [&] {
    const auto state = std::make_shared<State>();
    const Opened opened = read_any(path, state->contents);
    state->path = path;
    state->format = opened.format;
    state->contents.tree.root = opened.root;
    state->verified = std::vector<std::atomic<bool>>(state->contents.records().size());
    in_context(path, [&] {
      drop_unreachable_values(state->contents.tree);
      list_contents(*state);
    });
    File file;
    file.state_ = state;
    return file;
  });
}

std::string_view File::format() const { return state_->format; }

const std::vector<TensorInfo>& File::tensors() const { return state_->tensors; }

const std::vector<std::string>& File::other_values() const { return state_->other_values; }

Tensor File::load_tensor(const std::string& name, const LoadOptions& options) const {
  return reporting_exhaustion(state_->path, [&] {
    const auto found = state_->ids.find(name);
    if (found == state_->ids.end()) {
      fail("{}: it has no tensor named {}; `ingot inspect` lists its tensors", state_->path, name);
    }
    auto value = std::get<TensorValue>(state_->contents.tree[found->second]);
    const Device device = options.map_location(value.location);
    const bool mapped = options.mmap && device == Device::cpu();
    load_storages(*state_, {&value}, {}, mapped ? Mapping::IfAligned : Mapping::Always, options.verify);
    return in_context(state_->path, [&] {
      Tensor host = with_signs_applied(value);
      if (mapped) return host;
      check_expansion(host.byte_count(), host.storage()->size);
      Tensor copy = Tensor::empty(host.dtype(), host.shape(), device);
      copy.copy_from(host);
      return copy;
    });
  });
}

std::map<std::string, Tensor> File::load_tensors(const LoadOptions& options) const {
  return reporting_exhaustion(state_->path, [&] {
    const Tree tree = load(options);
    std::map<std::string, Tensor> tensors;
    in_context(state_->path, [&] {
      for (const auto& [name, id] : state_->ids) {
        tensors.emplace(name, with_signs_applied(std::get<TensorValue>(tree[id])));
      }
    });
    return tensors;
  });
}

Tree File::load(const LoadOptions& options) const {
  return reporting_exhaustion(state_->path, [&] {
    return load_tree(*state_, options.map_location, options.mmap ? Mapping::IfAligned : Mapping::Never,
                     options.verify);
  });
}

std::vector<std::string> save(const Tree& tree, const std::string& path, const SaveOptions& options) {
  return is_safetensors_path(path) ? write_safetensors(tree, path) : write_torch_zip(tree, options, path);
}

std::vector<std::string> save(const std::map<std::string, Tensor>& tensors, const std::string& path) {
  Tree tree;
  Dict dict;
  for (const auto& [name, tensor] : tensors) {
    const ValueId key = tree.add(name);
    dict.entries.emplace_back(key, tree.add(TensorValue{tensor}));
  }
  tree.root = tree.add(std::move(dict));
  return save(tree, path);
}

std::vector<std::string> convert(const File& file, const std::string& path, const SaveOptions& options) {
  is_safetensors_path(path);  // refuses a wrong name before gigabytes are read
  Losses losses = save(load_tree(file.state(), {}, Mapping::Always, /*verify=*/true), path, options);
  const Losses& left_out = file.state().contents.left_out;
  losses.insert(losses.begin(), left_out.begin(), left_out.end());
  return losses;
}

}  // namespace ingot::checkpoint
