#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/os.h"
#include "core/progress.h"
#include "core/types.h"
#include "formats/checkpoint/bytes.h"
#include "formats/checkpoint/dtypes.h"
#include "formats/checkpoint/json.h"
#include "formats/checkpoint/limits.h"
#include "formats/checkpoint/outline.h"
#include "formats/checkpoint/values.h"
#include "formats/checkpoint/writers.h"

namespace ingot::checkpoint {
namespace {

/// How much of a strided or device tensor is made row-major at a time.
constexpr std::size_t kSliceBytes = 64 * limits::kMiB;

const TensorValue& tensor_at(const Tree& tree, const NamedValue& named) {
  return std::get<TensorValue>(tree[named.id]);
}

void add_loss(Losses& losses, std::string_view what, const std::vector<std::string>& names) {
  constexpr std::size_t kShown = 12;
  if (names.empty()) return;
  std::string text = fmt::format("{}: ", what);
  for (std::size_t index = 0; index < std::min(names.size(), kShown); ++index) {
    text += fmt::format("{}{}", index > 0 ? ", " : "", names[index].empty() ? "the top level" : names[index]);
  }
  if (names.size() > kShown) text += fmt::format(" and {} more", names.size() - kShown);
  losses.push_back(std::move(text));
}

/// Those nearest the root come first, as they are the ones that people know.
std::vector<std::string> names_by_depth(const std::vector<NamedValue>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const NamedValue& value : values) names.push_back(value.name);
  std::stable_sort(names.begin(), names.end(), [](const std::string& left, const std::string& right) {
    return std::count(left.begin(), left.end(), '.') < std::count(right.begin(), right.end(), '.');
  });
  return names;
}

Losses safetensors_losses(const Tree& tree, const Outline& outline) {
  std::set<std::string> classes;
  for (const NamedValue& object : outline.objects) {
    classes.insert(describe(tree, std::get<Object>(tree[object.id]).callable));
  }
  std::unordered_map<const Storage*, int> viewers;
  for (const NamedValue& named : outline.tensors) ++viewers[tensor_at(tree, named).tensor.storage().get()];
  std::vector<std::string> shared;
  std::vector<std::string> decorated;
  std::vector<std::string> trainable;
  for (const NamedValue& named : outline.tensors) {
    const TensorValue& value = tensor_at(tree, named);
    if (viewers[value.tensor.storage().get()] > 1) shared.push_back(named.name);
    if (value.subclass || value.attributes) decorated.push_back(named.name);
    if (value.requires_grad) trainable.push_back(named.name);
  }
  Losses losses;
  add_loss(losses, "safetensors holds only tensors, so these values are left out",
           names_by_depth(outline.others));
  add_loss(losses, "only the tensors inside these objects are kept", {classes.begin(), classes.end()});
  add_loss(losses, "these tensors shared a storage and are now separate copies", shared);
  add_loss(losses, "these tensors lose their class or attributes", decorated);
  add_loss(losses, "these tensors lose requires_grad", trainable);
  add_loss(losses, "these tensors got a number because another has the same path", outline.renamed);
  return losses;
}

SafetensorsEntry entry_for(const std::string& name, const Tensor& tensor, int64_t begin) {
  const bool packed = tensor.dtype() == DType::Float4E2M1FNx2;
  const std::string_view dtype = safetensors_name_of(tensor.dtype());
  if (dtype.empty() || (packed && tensor.shape().empty())) {
    fail_unsupported("safetensors cannot hold {}, which is {}; write a .pt file", name,
                     name_of(tensor.dtype()));
  }
  if (name == "__metadata__")
    fail("safetensors reserves the name __metadata__; rename it or write a .pt file");
  Shape shape = tensor.shape();
  if (packed) shape.back() *= 2;
  return {name, std::string(dtype), shape, begin, begin + static_cast<int64_t>(tensor.byte_count())};
}

std::string header_bytes(const Tree& tree, const std::vector<NamedValue>& tensors) {
  std::set<const Storage*> storages;
  std::size_t storage_bytes = 0;
  for (const NamedValue& named : tensors) {
    const Storage* storage = tensor_at(tree, named).tensor.storage().get();
    if (storage == nullptr) fail("tensor {} is undefined", named.name);
    if (storages.insert(storage).second) storage_bytes += storage->size;
  }
  SafetensorsHeader header = {.metadata = tree.metadata};
  header.metadata.emplace("format", "pt");
  int64_t end = 0;
  for (const NamedValue& named : tensors) {
    header.entries.push_back(entry_for(named.name, tensor_at(tree, named).tensor, end));
    end = header.entries.back().end;
    check_expansion(end, storage_bytes);
  }
  std::string json = to_json(header);
  json.resize(round_up(static_cast<int64_t>(json.size()), 8), ' ');
  if (json.size() > limits::kJsonBytes)
    fail("its header would pass the limit of {} bytes", limits::kJsonBytes);
  std::string bytes;
  append_field<std::uint64_t>(bytes, json.size());
  return bytes + json;
}

void write_row_major(const TensorValue& value, os::AtomicFile& file) {
  const Tensor& tensor = value.tensor;
  if (tensor.byte_count() <= kSliceBytes) {
    const Tensor host = host_values(value);
    return file.write({static_cast<const std::byte*>(host.data()), host.byte_count()});
  }
  std::size_t dim = 0;
  while (tensor.shape()[dim] == 1) ++dim;
  const int64_t extent = tensor.shape()[dim];
  const auto step = std::max<int64_t>(static_cast<int64_t>(kSliceBytes / (tensor.byte_count() / extent)), 1);
  TensorValue slice = value;
  Shape shape = tensor.shape();
  for (int64_t start = 0; start < extent; start += step) {
    shape[dim] = std::min(step, extent - start);
    slice.tensor = Tensor(tensor.storage(), tensor.dtype(), shape, tensor.strides(),
                          tensor.offset() + start * tensor.strides()[dim]);
    write_row_major(slice, file);
  }
}

}  // namespace

Losses write_safetensors(const Tree& tree, const std::string& path) {
  const Outline outline = in_context(path, [&] { return outline_of(tree); });
  // Widest first, so that every tensor is aligned although the format allows no padding.
  std::vector<NamedValue> tensors = outline.tensors;
  std::stable_sort(tensors.begin(), tensors.end(), [&](const NamedValue& left, const NamedValue& right) {
    return size_of(tensor_at(tree, left).tensor.dtype()) > size_of(tensor_at(tree, right).tensor.dtype());
  });
  const std::string header = in_context(path, [&] { return header_bytes(tree, tensors); });
  std::size_t bytes = 0;
  for (const NamedValue& named : tensors) bytes += tensor_at(tree, named).tensor.byte_count();
  Progress progress("writing", bytes, Progress::Unit::Bytes);
  os::AtomicFile file(path);
  file.write(std::as_bytes(std::span(header.data(), header.size())));
  for (const NamedValue& named : tensors) {
    write_row_major(tensor_at(tree, named), file);
    progress.advance(tensor_at(tree, named).tensor.byte_count());
  }
  file.commit();
  return safetensors_losses(tree, outline);
}

}  // namespace ingot::checkpoint
