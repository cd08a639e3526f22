#include "core/progress.h"
#include "formats/checkpoint/pickler.h"
#include "formats/checkpoint/writers.h"
#include "formats/checkpoint/zip.h"

namespace ingot::checkpoint {

Losses write_torch_zip(const Tree& tree, const SaveOptions& options, const std::string& path) {
  const Pickled pickled = in_context(path, [&] { return pickle(tree, options); });
  std::size_t bytes = 0;
  for (const auto& storage : pickled.storages) bytes += storage->size;
  Progress progress("writing", bytes, Progress::Unit::Bytes);
  os::AtomicFile file(path);
  ZipWriter zip(file);
  zip.add("data.pkl", pickled.bytes);
  zip.add("byteorder", "little");
  for (std::size_t key = 0; key < pickled.storages.size(); ++key) {
    const auto& storage = pickled.storages[key];
    const Tensor host =
        Tensor(storage, DType::UInt8, {static_cast<std::int64_t>(storage->size)}, {1}).to(Device::cpu());
    zip.add(fmt::format("data/{}", key), {static_cast<const char*>(host.data()), storage->size});
    progress.advance(storage->size);
  }
  zip.add("version", "3\n");
  zip.finish();
  file.commit();

  std::string keys;
  for (const auto& [key, text] : tree.metadata) {
    if (key != "format") keys += (keys.empty() ? "" : ", ") + key;
  }
  Losses losses;
  if (!keys.empty()) losses.push_back("torch.save has no place for this safetensors metadata: " + keys);
  if (pickled.thawed_a_set)
    losses.emplace_back("frozensets became sets, as torch.load refuses them by default");
  return losses;
}

}  // namespace ingot::checkpoint
