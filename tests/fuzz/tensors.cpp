// The targets whose inputs hold tensors.
#include "formats/checkpoint/readers.h"
#include "formats/checkpoint/zip.h"
#include "formats/npy/npz.h"
#include "fuzz/targets.h"
#include "ingot/checkpoint.h"
#include "support/paths.h"
#include "support/scratch.h"

namespace ingot::fuzz {
namespace {

using checkpoint::Blob;
using checkpoint::Contents;
using formats::Bytes;

constexpr std::string_view kShardName = "shard.safetensors";

/// Holds a shard, for an input that is an index.
const testing::ScratchFolder& checkpoint_folder() {
  static const testing::ScratchFolder folder;
  static const std::string shard = folder.write(
      kShardName, testing::file_content(testing::test_data_dir() + "/checkpoints/sample.safetensors"));
  return folder;
}

/// Does all that can be done with a checkpoint.
void use_checkpoint(Bytes input) {
  constexpr double kMostElements = 1 << 20;
  const testing::ScratchFolder& folder = checkpoint_folder();
  const auto file = checkpoint::File::open(folder.write("input", formats::as_text(input)));
  double elements = 0;
  for (const checkpoint::TensorInfo& info : file.tensors())
    elements += static_cast<double>(element_count(info.shape));
  file.load({.mmap = true, .verify = false});
  if (elements > kMostElements) return;  // a view may repeat one element for gigabytes
  file.load_tensors();
  if (!file.tensors().empty()) file.load_tensor(file.tensors().back().name);
  for (const char* name : {"output.pt", "output.safetensors"}) checkpoint::convert(file, folder.path(name));
}

/// Parses the input where it lies first: in a mapped file a sanitizer does not see a read past the end.
template <checkpoint::Opened (*Parse)(const Blob&, Contents&)>
void read_checkpoint_as(Bytes input) {
  Contents contents;
  Parse({formats::as_text(input), nullptr}, contents);
  use_checkpoint(input);
}

void read_checkpoint(Bytes input) {
  if (formats::has_magic(input, 0, "PK")) return read_checkpoint_as<checkpoint::read_torch_zip>(input);
  use_checkpoint(input);
}

Seeds checkpoints_where(bool (*is_wanted)(const std::string& content)) {
  Seeds seeds;
  for (const char* pattern : {"checkpoints/*.*", "checkpoints/*/*.*"}) {
    for (std::string& content : files_like(pattern)) {
      if (is_wanted(content)) seeds.push_back(std::move(content));
    }
  }
  return seeds;
}

Seeds zip_seeds() {
  return checkpoints_where([](const std::string& content) { return content.starts_with("PK"); });
}

Seeds checkpoint_seeds() {
  constexpr std::size_t kCrcOffset = 16;
  Seeds seeds = zip_seeds();
  // A checksum of zero stands for none, which lets a change through to the pickle.
  for (std::string zip : zip_seeds()) {
    for (std::size_t at = 0; (at = zip.find("PK\1\2", at + 1)) != std::string::npos;) {
      zip.replace(std::min(at + kCrcOffset, zip.size()), 4, 4, '\0');
    }
    seeds.push_back(std::move(zip));
  }
  seeds.push_back(fmt::format(R"({{"metadata": {{"total_size": 1}}, "weight_map": {{"{}": "{}"}}}})",
                              checkpoint::File::open(checkpoint_folder().path(kShardName)).tensors()[0].name,
                              kShardName));
  return seeds;
}

/// The files from before the zip layout, and the pickles inside the others.
Seeds pickle_seeds() {
  Seeds seeds = checkpoints_where([](const std::string& content) { return content.starts_with('\x80'); });
  for (const std::string& zip : zip_seeds()) {
    try {
      for (const auto& [name, record] : checkpoint::read_zip({zip, nullptr})) {
        if (name.ends_with(".pkl")) seeds.emplace_back(checkpoint::content_of(record).bytes);
      }
    } catch (const Error&) {
      continue;  // one of those that are meant to be refused
    }
  }
  seeds.emplace_back(
      "\x80\x02}q\x01(U\x01xK\x03U\x01y]q\x02(K\x01h\x01"
      "eu.");  // {'x': 3, 'y': [1, itself]}
  return seeds;
}

Seeds safetensors_seeds() {
  return checkpoints_where(
      [](const std::string& content) { return content.size() > 8 && content[8] == '{'; });
}

}  // namespace

std::vector<Target> tensor_targets() {
  return {{"pickle", read_checkpoint_as<checkpoint::read_pickles>, pickle_seeds},
          {"checkpoint", read_checkpoint, checkpoint_seeds},
          {"safetensors", read_checkpoint_as<checkpoint::read_safetensors>, safetensors_seeds},
          {"npy", [](Bytes input) { formats::npy::parse_arrays(input); },
           [] { return files_like("programs/*/*/input0.npy"); }}};
}

}  // namespace ingot::fuzz
