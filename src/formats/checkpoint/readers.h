#pragma once

#include <string>
#include <string_view>

#include "formats/checkpoint/contents.h"

// One reader per format. Each adds a file's values to `contents` and reads no tensor data.
namespace ingot::checkpoint {

struct Opened {
  ValueId root;
  std::string_view format;
};

/// Tells the format by content. Errors name `path`.
Opened read_any(const std::string& path, Contents& contents, bool is_shard = false);

Opened read_torch_zip(const Blob& file, Contents& contents);
/// torch.save's layout from before the zip one, or any other pickle.
Opened read_pickles(const Blob& file, Contents& contents);
Opened read_safetensors(const Blob& file, Contents& contents);
/// `folder` is empty or ends with a slash.
Opened read_shards(const Blob& index, const std::string& folder, Contents& contents);

}  // namespace ingot::checkpoint
