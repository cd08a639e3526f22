#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// The two JSON documents that checkpoints have, as structs.
namespace ingot::checkpoint {

struct SafetensorsEntry {
  std::string name;
  std::string dtype;
  std::vector<std::int64_t> shape;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

struct SafetensorsHeader {
  std::vector<SafetensorsEntry> entries;
  std::map<std::string, std::string> metadata;
};

SafetensorsHeader parse_safetensors_header(std::string_view text);
std::string to_json(const SafetensorsHeader& header);

/// The file of each tensor.
std::map<std::string, std::string> parse_shard_index(std::string_view text);

}  // namespace ingot::checkpoint
