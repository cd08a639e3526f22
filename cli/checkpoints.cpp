// What the command line does with checkpoints: convert, inspect and --weights.
#include <algorithm>
#include <cstdio>
#include <set>

#include "ingot/checkpoint.h"
#include "support.h"

namespace ingot::cli {
namespace {

using checkpoint::TensorInfo;

struct CheckpointTotals {
  std::size_t storages = 0;
  std::size_t bytes = 0;
  std::vector<std::string> locations;
};

CheckpointTotals totals_of(const checkpoint::File& file) {
  std::set<std::size_t> storages;
  std::set<std::string> locations;
  std::size_t bytes = 0;
  for (const TensorInfo& tensor : file.tensors()) {
    if (storages.insert(tensor.storage).second) bytes += tensor.storage_bytes;
    locations.insert(tensor.location);
  }
  return {storages.size(), bytes, {locations.begin(), locations.end()}};
}

std::string json_list(std::vector<std::string> texts) {
  for (std::string& text : texts) text = json_string(text);
  return '[' + joined(texts) + ']';
}

void print_checkpoint_json(const checkpoint::File& file) {
  std::vector<std::string> tensors;
  for (const TensorInfo& tensor : file.tensors()) {
    tensors.push_back(fmt::format(
        R"(  {{"name": {}, "dtype": "{}", "shape": {}, "strides": {}, "offset": {}, "storage": {}, "location": {}}})",
        json_string(tensor.name), name_of(tensor.dtype), to_string(tensor.shape), to_string(tensor.strides),
        tensor.offset, tensor.storage, json_string(tensor.location)));
  }
  const CheckpointTotals totals = totals_of(file);
  fmt::print(
      R"({{"format": "{}", "storages": {}, "storage_bytes": {}, "locations": {}, "other_values": {}, )",
      file.format(), totals.storages, totals.bytes, json_list(totals.locations),
      json_list(file.other_values()));
  fmt::print("\"tensors\": [\n{}\n]}}\n", joined(tensors, ",\n"));
}

void print_checkpoint(const std::string& path, const checkpoint::File& file) {
  const CheckpointTotals totals = totals_of(file);
  fmt::print("{}: {} checkpoint, {} tensors in {} storages, {}\n\n", path, file.format(),
             file.tensors().size(), totals.storages, in_bytes(totals.bytes));
  std::size_t width = 0;
  for (const TensorInfo& tensor : file.tensors())
    width = std::clamp<std::size_t>(tensor.name.size(), width, 70);
  std::map<std::size_t, std::string> first_viewers;
  for (const TensorInfo& tensor : file.tensors()) {
    std::string notes = tensor.location;
    if (tensor.strides != row_major_strides(tensor.shape)) notes += ", strides " + to_string(tensor.strides);
    if (tensor.offset != 0) notes += fmt::format(", offset {}", tensor.offset);
    const auto [viewer, is_first] = first_viewers.emplace(tensor.storage, tensor.name);
    if (!is_first) notes += ", shares with " + viewer->second;
    fmt::print("  {:<{}}  {:<26}  {}\n", printable(tensor.name), std::max<std::size_t>(width, 1),
               to_string(TensorType{tensor.dtype, tensor.shape}), printable(notes));
  }

  constexpr std::size_t kShown = 40;
  const std::vector<std::string>& others = file.other_values();
  if (!others.empty()) fmt::print("\n");
  for (std::size_t index = 0; index < std::min(others.size(), kShown); ++index) {
    fmt::print("  {}\n", printable(others[index]));
  }
  if (others.size() > kShown)
    fmt::print("  and {} more values, which --json lists\n", others.size() - kShown);
}

/// As "mps" or "cuda:1".
bool is_location_tag(std::string_view text) {
  const std::string_view type = text.substr(0, text.find(':'));
  const std::string_view index = text.substr(std::min(type.size() + 1, text.size()));
  return !type.empty() && type.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == std::string_view::npos &&
         index.find_first_not_of("0123456789") == std::string_view::npos && !text.ends_with(':');
}

std::map<std::string, std::string> parse_locations(const std::vector<std::string>& pairs) {
  std::map<std::string, std::string> table;
  for (const std::string& pair : pairs) {
    const std::size_t equals = pair.find('=');
    const std::string to = equals == std::string::npos ? "" : pair.substr(equals + 1);
    if (equals == 0 || !is_location_tag(to)) {
      fail("--map-location {}: write FROM=TO with two devices, such as mps=cuda:0", pair);
    }
    table[pair.substr(0, equals)] = to == "cpu:0" ? "cpu" : to;  // PyTorch rejects the former
  }
  return table;
}

void note_unused_locations(const std::map<std::string, std::string>& table, const CheckpointTotals& totals) {
  for (const std::string& from : checkpoint::unused_locations(table, totals.locations)) {
    notice(printable(fmt::format("--map-location {}={} matches nothing; the file's locations are {}", from,
                                 table.at(from), joined(totals.locations))));
  }
}

/// Empty if `name` starts with no wrapper.
std::string_view unwrapped(std::string_view name) {
  for (const std::string_view wrapper :
       {"state_dict.", "model_state_dict.", "model.", "module.", "_orig_mod."}) {
    if (name.starts_with(wrapper)) return name.substr(wrapper.size());
  }
  return {};
}

std::map<std::string, Tensor> tensors_by_name(const std::string& path) {
  formats::keep_if_pipe(path);
  if (!formats::npy::is_npz_file(path)) {
    return checkpoint::File::open(path).load_tensors({.mmap = true});
  }
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, tensor] : formats::npy::load_arrays(path)) tensors.emplace(name, tensor);
  return tensors;
}

}  // namespace

std::map<std::string, Tensor> read_weights(const std::string& path) {
  std::map<std::string, Tensor> weights = tensors_by_name(path);
  if (weights.empty()) fail("{}: it holds no tensors to use as weights", path);
  // One wrapper a round, so that the name with the fewest wins.
  constexpr int kMostWrappers = 4;
  for (int round = 0; round < kMostWrappers; ++round) {
    std::map<std::string, Tensor> shorter;
    for (const auto& [name, tensor] : weights) {
      if (!unwrapped(name).empty()) shorter.emplace(unwrapped(name), tensor);
    }
    weights.merge(shorter);
  }
  return weights;
}

void inspect_checkpoint(const std::string& path, bool json) {
  const auto file = checkpoint::File::open(path);
  json ? print_checkpoint_json(file) : print_checkpoint(path, file);
}

int convert(const std::string& input, const std::string& output, const std::vector<std::string>& locations) {
  const checkpoint::SaveOptions options = {parse_locations(locations)};
  const auto file = checkpoint::File::open(input);
  for (const std::string& loss : checkpoint::convert(file, output, options))
    notice(output + ": " + printable(loss));
  if (!locations.empty() && has_suffix(output, ".safetensors")) {
    notice("--map-location has no effect, as safetensors files name no devices");
  } else {
    note_unused_locations(options.locations, totals_of(file));
  }
  fmt::print("{}: wrote {} tensors\n", output, file.tensors().size());
  return kDone;
}

}  // namespace ingot::cli
