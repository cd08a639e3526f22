#include <set>

#include "formats/checkpoint/json.h"
#include "formats/checkpoint/readers.h"

namespace ingot::checkpoint {
namespace {

Entries read_shard(const std::string& folder, const std::string& shard, Contents& contents) {
  if (shard.find_first_of(std::string_view("/\\\0", 3)) != std::string::npos) {
    fail("it names the shard {}, but a shard must be a plain file name beside the index", shard);
  }
  const std::size_t first_record = contents.records().size();
  const ValueId root = in_context("a shard is missing or damaged",
                                  [&] { return read_any(folder + shard, contents, /*is_shard=*/true).root; });
  for (std::size_t index = first_record; index < contents.records().size(); ++index) {
    contents.records()[index].shard = shard;
  }
  const auto* dict = get_if<Dict>(contents.tree, root);
  if (dict == nullptr) fail("the shard {} is no dict of tensors", shard);
  return dict->entries;
}

}  // namespace

Opened read_shards(const Blob& index, const std::string& folder, Contents& contents) {
  const std::map<std::string, std::string> shard_of = parse_shard_index(index.bytes);
  std::set<std::string> shards;
  for (const auto& [name, shard] : shard_of) shards.insert(shard);

  Dict merged;
  std::set<std::string> found;
  for (const std::string& shard : shards) {
    for (const auto& entry : read_shard(folder, shard, contents)) {
      const auto* name = get_if<std::string>(contents.tree, entry.first);
      if (name == nullptr) fail("the shard {} has a key that is no text", shard);
      // Where two shards have a name the index decides, and a tensor that it forgot is kept.
      const auto listed = shard_of.find(*name);
      if (listed != shard_of.end() && listed->second != shard) continue;
      if (found.insert(*name).second) merged.entries.push_back(entry);
    }
  }
  for (const auto& [name, shard] : shard_of) {
    if (!found.contains(name)) {
      fail("the shard {} lacks {}; download the index and its shards from one revision", shard, name);
    }
  }
  return {contents.tree.add(std::move(merged)), "sharded"};
}

}  // namespace ingot::checkpoint
