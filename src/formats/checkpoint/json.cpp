#include "formats/checkpoint/json.h"

#include <limits>
#include <memory>
#include <nlohmann/json.hpp>

#include "core/fail.h"
#include "formats/checkpoint/limits.h"
#include "formats/checkpoint/tree.h"

namespace ingot::checkpoint {
namespace {

using Json = nlohmann::json;

/// Refuses what would make the parser take gigabytes.
void check_json_limits(std::string_view text) {
  if (text.size() > limits::kJsonBytes)
    fail("its JSON is larger than the limit of {} bytes", limits::kJsonBytes);
  int depth = 0;
  std::size_t values = 0;
  bool in_string = false;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const char letter = text[index];
    if (letter == '\\') ++index;
    if (letter == '"') in_string = !in_string;
    if (in_string) continue;
    if (letter == ']' || letter == '}') --depth;
    if ((letter == '[' || letter == '{') && ++depth > limits::kDepth) fail_too_deep();
    if ((letter == ',' || letter == '[') && ++values > limits::kValues) {
      fail("its JSON holds more values than the limit of {}", limits::kValues);
    }
  }
}

/// Empties it from the leaves up. A Json with children allocates in its destructor, where a failure would end
/// the process.
void delete_json(Json* json) {
  const auto empty_out = [](const auto& self, Json& part) -> void {
    if (!part.is_structured()) return;
    for (Json& child : part) self(self, child);
    part.clear();
  };
  empty_out(empty_out, *json);
  delete json;
}

using Document = std::unique_ptr<Json, decltype(&delete_json)>;

Document parse_json_object(std::string_view text, std::string_view what) {
  check_json_limits(text);
  Document json(new Json, delete_json);
  *json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json->is_object()) fail("{} is damaged or incomplete: it is not valid JSON; download it again", what);
  return json;
}

std::vector<std::int64_t> json_sizes(const Json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) fail("it has no list \"{}\"", key);
  if (list->size() > limits::kRank) fail("\"{}\" is longer than the limit of {}", key, limits::kRank);
  std::vector<std::int64_t> sizes;
  for (const Json& number : *list) {
    if (!number.is_number_unsigned() ||
        number.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max()) {
      fail("\"{}\" holds something that is no size", key);
    }
    sizes.push_back(number.get<std::int64_t>());
  }
  return sizes;
}

SafetensorsEntry json_tensor(const std::string& name, const Json& entry) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) fail("it has no \"dtype\"");
  const std::vector<std::int64_t> offsets = json_sizes(entry, "data_offsets");
  if (offsets.size() != 2) fail("\"data_offsets\" is not a pair");
  return {name, dtype->get<std::string>(), json_sizes(entry, "shape"), offsets[0], offsets[1]};
}

std::map<std::string, std::string> json_text_table(const Json& object, std::string_view what) {
  if (!object.is_object()) fail("{} is no JSON object", what);
  std::map<std::string, std::string> table;
  for (const auto& item : object.items()) {
    if (!item.value().is_string()) fail("{} maps {} to something that is no text", what, item.key());
    table.emplace(item.key(), item.value().get<std::string>());
  }
  return table;
}

}  // namespace

SafetensorsHeader parse_safetensors_header(std::string_view text) {
  const Document json = parse_json_object(text, "its safetensors header");
  SafetensorsHeader header;
  for (const auto& item : json->items()) {
    if (item.key() != "__metadata__") {
      header.entries.push_back(in_context("the header of tensor " + item.key() + " is damaged",
                                          [&] { return json_tensor(item.key(), item.value()); }));
    } else if (!item.value().is_null()) {
      header.metadata = json_text_table(item.value(), "__metadata__");
    }
  }
  return header;
}

std::string to_json(const SafetensorsHeader& header) {
  Json json = {{"__metadata__", header.metadata}};
  for (const SafetensorsEntry& entry : header.entries) {
    json[entry.name] = {
        {"dtype", entry.dtype}, {"shape", entry.shape}, {"data_offsets", {entry.begin, entry.end}}};
  }
  try {
    return json.dump();
  } catch (const Json::type_error&) {
    fail("safetensors needs names and metadata in valid UTF-8; rename them or write a .pt file");
  }
}

std::map<std::string, std::string> parse_shard_index(std::string_view text) {
  const Document json = parse_json_object(text, "the index of shards");
  if (!json->contains("weight_map")) {
    fail("this JSON has no \"weight_map\", so it is no index of shards; name the weights or their folder");
  }
  return json_text_table(json->at("weight_map"), "weight_map");
}

}  // namespace ingot::checkpoint
