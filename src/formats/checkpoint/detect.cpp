#include <algorithm>
#include <array>

#include "core/os.h"
#include "formats/checkpoint/readers.h"
#include "ingot_internal/text.h"

namespace ingot::checkpoint {
namespace {

bool has_at(std::string_view bytes, std::size_t offset, std::string_view signature) {
  return bytes.size() >= offset && bytes.substr(offset).starts_with(signature);
}

/// The first few characters after any white space and byte order mark, in lower case.
std::string leading_text(std::string_view bytes) {
  std::string text(bytes.substr(0, 4096));
  text.erase(0, text.find_first_not_of(" \t\r\n\xef\xbb\xbf"));
  return lower_case(text);
}

/// Names the files that people most often take for a checkpoint.
[[noreturn]] void fail_no_checkpoint(std::string_view bytes) {
  const std::string text = leading_text(bytes);
  if (bytes.empty()) fail("the file is empty; download or save it again");
  if (text.starts_with("version https://git-lfs")) {
    fail("this is a Git LFS pointer, not the weights; run `git lfs pull` in its repository");
  }
  if (text.starts_with('<') && text.find("html") != std::string::npos) {
    fail("this is an HTML page, not a checkpoint; the download probably failed or needs a login");
  }
  if (has_at(bytes, 257, "ustar")) {
    fail_unsupported(
        "this is a tar archive; unpack it, or if it has PyTorch's earliest format, load and save it with "
        "PyTorch");
  }
  if (bytes.starts_with("\x1f\x8b")) fail("this is a gzip file; decompress it first");
  if (bytes.starts_with("GGUF")) fail_unsupported("this is a GGUF file; use the model's safetensors weights");
  if (has_at(bytes, 4, "ET") || has_at(bytes, 4, "BP"))
    fail("this is an ExecuTorch program, not a checkpoint");
  if (bytes.size() <= 8) fail("the file is truncated: it has only {} bytes", bytes.size());
  fail("it is not a torch.save file, a safetensors file or an index of shards");
}

Opened read_by_content(const std::string& path, Contents& contents, bool is_shard) {
  const auto mapping = is_shard ? os::MappedFile::open_regular(path) : os::MappedFile::open(path);
  const std::string_view bytes(reinterpret_cast<const char*>(mapping->bytes().data()),
                               mapping->bytes().size());
  const Blob file = {bytes, mapping};
  return in_context(path, [&] {
    // The length of a safetensors header can look like the start of anything, so that test comes first.
    if (has_at(bytes, 8, "{") && has_at(bytes, 4, std::string(4, '\0')))
      return read_safetensors(file, contents);
    if (bytes.starts_with("PK\3\4")) return read_torch_zip(file, contents);
    if (bytes.starts_with('\x80')) return read_pickles(file, contents);
    if (is_shard || !leading_text(bytes).starts_with('{')) fail_no_checkpoint(bytes);
    return read_shards(file, os::folder_of(path), contents);
  });
}

/// In either case. A leading star stands for anything that does not hide the file.
bool is_named_like(const std::string& name, std::string_view pattern) {
  if (pattern.starts_with('*')) return !name.starts_with('.') && has_suffix(name, pattern.substr(1));
  return name.size() == pattern.size() && has_suffix(name, pattern);
}

std::string checkpoint_in_folder(const std::string& folder) {
  constexpr std::array kPreferred = {"model.safetensors.index.json",
                                     "model.safetensors",
                                     "pytorch_model.bin.index.json",
                                     "pytorch_model.bin",
                                     "*.safetensors.index.json",
                                     "*.index.json",
                                     "*.safetensors",
                                     "*.bin"};
  const std::vector<std::string> names = os::names_in(folder);
  for (const char* pattern : kPreferred) {
    std::vector<std::string> paths;
    for (const std::string& name : names) {
      if (is_named_like(name, pattern)) paths.push_back(fmt::format("{}/{}", folder, name));
    }
    if (paths.size() > 1)
      fail("{}: it holds {} files like {}; name one of them", folder, paths.size(), pattern);
    if (paths.empty()) continue;
    if (paths[0].find("-of-0", folder.size()) != std::string::npos) {
      fail("{}: it holds a shard but no index of the shards; download the rest of the model", folder);
    }
    return paths[0];
  }
  fail("{}: this folder holds no index of shards, safetensors file or .bin file; name the checkpoint",
       folder);
}

}  // namespace

Opened read_any(const std::string& path, Contents& contents, bool is_shard) {
  return read_by_content(!is_shard && os::is_directory(path) ? checkpoint_in_folder(path) : path, contents,
                         is_shard);
}

}  // namespace ingot::checkpoint
