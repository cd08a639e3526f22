#include "formats/checkpoint/readers.h"
#include "formats/checkpoint/rebuild.h"
#include "formats/checkpoint/zip.h"

namespace ingot::checkpoint {
namespace {

bool is_big_endian(const ZipRecords& records) {
  const auto found = records.find("byteorder");
  if (found == records.end()) return false;
  const Blob order = content_of(found->second);
  if (order.bytes != "big" && order.bytes != "little") fail("its byteorder record is damaged");
  return order.bytes == "big";
}

/// Reads `name`.pkl, whose storages are in the folder `name`.
ValueId read_zip_pickle(const ZipRecords& records, const std::string& name, Contents& contents) {
  const Blob pickle = content_of(records.at(name + ".pkl"));
  const bool big_endian = is_big_endian(records);
  TensorRebuilder rebuilder(contents, pickle.bytes.size(), [&](const std::string& key, std::size_t size) {
    const auto found = records.find(name + "/" + key);
    if (found == records.end()) fail("the file is incomplete: record {}/{:.100} is missing", name, key);
    Record record = found->second;
    if (record.size < size) {
      fail("record {} is truncated: it has {} bytes, and its storage needs {}", record.name, record.size,
           size);
    }
    record.big_endian = big_endian;
    return record;
  });
  ByteCursor cursor(pickle.bytes, "its pickle");
  return unpickle(cursor, contents.tree, rebuilder.hooks());
}

/// A frozen module has no parameters: its weights are constants of its code.
ValueId read_torchscript(const ZipRecords& records, Contents& contents) {
  const std::size_t records_before = contents.records().size();
  const ValueId module = read_zip_pickle(records, "data", contents);
  const std::size_t records_with_module = contents.records().size();
  const ValueId constants = read_zip_pickle(records, "constants", contents);
  const bool has_constants = contents.records().size() > records_with_module;
  const bool frozen = has_constants && records_with_module == records_before;
  contents.left_out.emplace_back(has_constants && !frozen
                                     ? "the TorchScript code and the constants in it are left out"
                                     : "the TorchScript code is left out");
  if (!frozen) return module;
  Tree& tree = contents.tree;
  return tree.add(
      Dict{{{tree.add(std::string("module")), module}, {tree.add(std::string("constants")), constants}}});
}

bool is_legacy_magic(const Value& value) {
  const auto* number = std::get_if<BigInt>(&value);
  return number != nullptr && number->bytes == "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
}

void locate_legacy_storages(ByteCursor& cursor, const Blob& file, const TensorRebuilder& rebuilder,
                            Contents& contents) {
  const auto* keys = get_if<Sequence>(contents.tree, unpickle(cursor, contents.tree));
  auto unlocated = rebuilder.storages();
  if (keys == nullptr || keys->items.size() != unlocated.size()) fail("its list of storages is damaged");
  ByteCursor data(cursor.rest(), "its storage data");
  for (const ValueId id : keys->items) {
    const auto* key = get_if<std::string>(contents.tree, id);
    const auto found = key != nullptr ? unlocated.find(*key) : unlocated.end();
    if (found == unlocated.end()) fail("its list of storages is damaged");
    Record& record = contents.record_of(found->second);
    if (data.read<std::int64_t>() != found->second.element_count()) {
      fail("{} is damaged: the file gives it two sizes", record.name);
    }
    record.stored = {data.take(record.size), file.owner};
    unlocated.erase(found);
  }
}

/// `cursor` stands after the magic number.
ValueId read_legacy(ByteCursor& cursor, const Blob& file, Contents& contents) {
  const auto* version = get_if<std::int64_t>(contents.tree, unpickle(cursor, contents.tree));
  if (version == nullptr || *version != 1001)
    fail_unsupported("it has an unknown version of torch.save's layout");
  unpickle(cursor, contents.tree);  // describes the writing machine, which never changes the layout
  TensorRebuilder rebuilder(contents, file.bytes.size(), [](const std::string& key, std::size_t size) {
    return Record{.name = fmt::format("storage {:.100}", key), .size = size};
  });
  const ValueId root = unpickle(cursor, contents.tree, rebuilder.hooks());
  locate_legacy_storages(cursor, file, rebuilder, contents);
  return root;
}

/// pickle.dump gives each storage as the bytes of a whole legacy file.
ValueId read_embedded_storage(ValueId arguments, CopyBudget& budget, Contents& contents) {
  const auto& items = std::get<Sequence>(contents.tree[arguments]).items;
  const auto* bytes = items.size() == 1 ? get_if<Bytes>(contents.tree, items[0]) : nullptr;
  if (bytes == nullptr) fail("a pickled storage is damaged");
  budget.spend(bytes->content.size());
  const auto content = std::make_shared<const std::string>(bytes->content);
  ByteCursor cursor(*content, "a pickled storage");
  if (!is_legacy_magic(contents.tree[unpickle(cursor, contents.tree)])) fail("a pickled storage is damaged");
  return read_legacy(cursor, {*content, content}, contents);
}

}  // namespace

Opened read_torch_zip(const Blob& file, Contents& contents) {
  const ZipRecords records = read_zip(file);
  if (!records.contains("data.pkl")) {
    fail(
        "it is a zip archive without data.pkl, so torch.save did not write it; if a checkpoint is inside, "
        "unzip it first");
  }
  if (records.contains("constants.pkl")) return {read_torchscript(records, contents), "torchscript"};
  return {read_zip_pickle(records, "data", contents), "torch-zip"};
}

Opened read_pickles(const Blob& file, Contents& contents) {
  TensorRebuilder rebuilder(contents, file.bytes.size(), nullptr);
  CopyBudget budget(file.bytes.size());
  PickleHooks hooks;
  hooks.call = [&](ValueId callable, ValueId arguments) {
    return is_global(contents.tree, callable, "torch.storage", "_load_from_bytes")
               ? read_embedded_storage(arguments, budget, contents)
               : rebuilder.call(callable, arguments);
  };
  ByteCursor cursor(file.bytes, "its pickle");
  const ValueId first = unpickle(cursor, contents.tree, hooks);
  if (is_legacy_magic(contents.tree[first])) return {read_legacy(cursor, file, contents), "torch-legacy"};
  if (!cursor.rest().empty()) {
    contents.left_out.push_back(
        fmt::format("{} bytes after the first pickle are left out", cursor.rest().size()));
  }
  return {first, "pickle"};
}

}  // namespace ingot::checkpoint
