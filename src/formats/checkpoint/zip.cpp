#include "formats/checkpoint/zip.h"

#include <algorithm>
#include <vector>

#include "formats/checkpoint/limits.h"

namespace ingot::checkpoint {
namespace {

using std::uint16_t;
using std::uint32_t;
using std::uint64_t;

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kDirectoryEnd = "PK\5\6";
constexpr std::string_view kDirectoryEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";
constexpr std::size_t kDirectoryEndSize = 22;
constexpr std::size_t kEnd64LocatorSize = 20;
constexpr uint16_t kZip64Field = 1;
constexpr uint16_t kZip64Version = 45;
constexpr uint32_t kOverflowed = 0xffffffff;  // the real value is in the zip64 field
constexpr uint16_t kDeflateMethod = 8;

[[noreturn]] void fail_damaged_zip(std::string_view cause) {
  fail("the file is damaged or incomplete: {}; download or copy it again", cause);
}

/// A cursor just past the signature that must stand at `offset`.
ByteCursor zip_part_at(std::string_view file, uint64_t offset, std::string_view signature, const char* what) {
  ByteCursor cursor(file, what);
  cursor.take(offset);
  if (cursor.take(signature.size()) != signature) fail_damaged_zip(fmt::format("{} is missing", what));
  return cursor;
}

std::size_t find_directory_end(std::string_view file) {
  // A comment of up to 64 KiB may follow, and may itself hold the signature.
  const std::size_t last = file.size() - std::min(file.size(), kDirectoryEndSize);
  const std::size_t first = last - std::min<std::size_t>(last, 0xffff);
  for (std::size_t offset = last; offset > first; --offset) {
    if (!file.substr(offset).starts_with(kDirectoryEnd)) continue;
    ByteCursor end(file.substr(offset + kDirectoryEndSize - 2), "the zip directory");
    const auto comment_size = end.read<uint16_t>();
    if (comment_size <= end.rest().size()) return offset;
  }
  fail("the file is truncated: its zip directory is missing; download or copy it again");
}

std::string_view find_directory(std::string_view file) {
  const std::size_t end_offset = find_directory_end(file);
  ByteCursor end = zip_part_at(file, end_offset, kDirectoryEnd, "the zip directory");
  end.take(8);
  uint64_t size = end.read<uint32_t>();
  uint64_t offset = end.read<uint32_t>();
  if (end_offset >= kEnd64LocatorSize &&
      file.substr(end_offset - kEnd64LocatorSize).starts_with(kEnd64Locator)) {
    ByteCursor locator(file.substr(end_offset - kEnd64LocatorSize + 8), "the zip directory");
    ByteCursor end64 = zip_part_at(file, locator.read<uint64_t>(), kDirectoryEnd64, "the zip64 directory");
    end64.take(36);
    size = end64.read<uint64_t>();
    offset = end64.read<uint64_t>();
  }
  ByteCursor directory(file, "the zip directory");
  directory.take(offset);
  return directory.take(size);
}

void read_zip64_values(std::string_view extra, std::initializer_list<uint64_t*> values) {
  ByteCursor fields(extra, "a zip entry");
  while (fields.rest().size() >= 4) {
    const auto id = fields.read<uint16_t>();
    ByteCursor field(fields.take(fields.read<uint16_t>()), "a zip64 entry");
    if (id != kZip64Field) continue;
    for (uint64_t* value : values) {
      if (*value == kOverflowed) *value = field.read<uint64_t>();
    }
    return;
  }
}

std::string_view find_record_bytes(std::string_view file, uint64_t header_offset, uint64_t size) {
  ByteCursor local = zip_part_at(file, header_offset, kLocalHeader, "a zip record");
  local.take(22);
  const std::size_t name_size = local.read<uint16_t>();
  local.take(name_size + local.read<uint16_t>());
  return local.take(size);
}

Record read_directory_entry(ByteCursor& directory, const Blob& file) {
  if (directory.take(4) != kDirectoryEntry) fail_damaged_zip("its zip directory holds something else");
  Record record;
  directory.take(4);
  const auto flags = directory.read<uint16_t>();
  const auto method = directory.read<uint16_t>();
  directory.take(4);
  record.crc = directory.read<uint32_t>();
  uint64_t stored_size = directory.read<uint32_t>();
  uint64_t size = directory.read<uint32_t>();
  const auto name_size = directory.read<uint16_t>();
  const auto extra_size = directory.read<uint16_t>();
  const auto comment_size = directory.read<uint16_t>();
  directory.take(8);
  uint64_t header_offset = directory.read<uint32_t>();
  record.name = directory.take(name_size);
  read_zip64_values(directory.take(extra_size), {&size, &stored_size, &header_offset});
  directory.take(comment_size);

  if ((flags & 1) != 0)
    fail_unsupported("record {} is encrypted; zip it again without a password", record.name);
  if (method != 0 && method != kDeflateMethod) {
    fail_unsupported("record {} uses compression method {}; zip it again with deflate or none", record.name,
                     method);
  }
  record.deflated = method == kDeflateMethod;
  if (!record.deflated && size != stored_size) fail_damaged_zip(fmt::format("{} has two sizes", record.name));
  record.size = size;
  record.stored = {find_record_bytes(file.bytes, header_offset, stored_size), file.owner};
  return record;
}

void check_total_size(const std::vector<Record>& records, std::size_t file_size) {
  std::size_t stored = 0;
  std::size_t allowance = limits::inflated_bytes(file_size);
  for (const Record& record : records) {
    stored += record.stored.bytes.size();
    if (stored > file_size) fail_damaged_zip("its records overlap");
    if (record.size > allowance) {
      fail(
          "it would decompress to more than the limit of {} bytes for a file of its size; if you trust it, "
          "zip it again without compression",
          limits::inflated_bytes(file_size));
    }
    allowance -= record.size;
  }
}

/// What local headers and directory entries have in common, from the version needed to the name's length.
std::string common_zip_fields(std::string_view name, uint64_t size, uint32_t crc, bool zip64) {
  std::string fields;
  append_field<uint16_t>(fields, zip64 ? kZip64Version : 20);
  append_field<uint32_t>(fields, 0);           // no flags, no compression
  append_field<uint32_t>(fields, 0x00210000);  // 1 January 1980, so that equal content gives equal files
  append_field(fields, crc);
  append_field<uint32_t>(fields, zip64 ? kOverflowed : size);
  append_field<uint32_t>(fields, zip64 ? kOverflowed : size);
  append_field<uint16_t>(fields, name.size());
  return fields;
}

std::string zip64_field(std::initializer_list<uint64_t> values) {
  std::string field;
  append_field(field, kZip64Field);
  append_field<uint16_t>(field, 8 * values.size());
  for (const uint64_t value : values) append_field(field, value);
  return field;
}

/// An extra field that brings `position` to a multiple of 64.
std::string padding_field(uint64_t position) {
  const std::size_t size = (64 - (position + 4) % 64) % 64;
  std::string field = "FB";
  append_field<uint16_t>(field, size);
  return field.append(size, 'Z');
}

}  // namespace

ZipRecords read_zip(const Blob& file) {
  std::vector<Record> records;
  for (ByteCursor directory(find_directory(file.bytes), "the zip directory"); !directory.rest().empty();) {
    Record record = read_directory_entry(directory, file);
    // Archivers add folder entries, and the one of macOS a folder of its own.
    if (record.name.ends_with('/') || record.name.starts_with("__MACOSX/")) continue;
    records.push_back(std::move(record));
  }
  check_total_size(records, file.bytes.size());

  ZipRecords by_name;
  if (records.empty()) return by_name;
  const std::string folder = records[0].name.substr(0, records[0].name.find('/') + 1);
  for (Record& record : records) {
    if (record.name.starts_with(folder)) record.name.erase(0, folder.size());
    if (!by_name.emplace(record.name, record).second) {
      fail_damaged_zip(fmt::format("it has two records named {}", record.name));
    }
  }
  return by_name;
}

void ZipWriter::add(std::string_view name, std::string_view content) {
  const std::string path = "archive/" + std::string(name);
  const uint64_t size = content.size();
  const bool zip64 = std::max(size, position_) >= kOverflowed;
  const std::string fields = common_zip_fields(path, size, crc32_of(content), zip64);

  const std::string entry_extra = zip64 ? zip64_field({size, size, position_}) : "";
  directory_ += kDirectoryEntry;
  append_field(directory_, kZip64Version);
  directory_ += fields;
  append_field<uint16_t>(directory_, entry_extra.size());
  directory_.append(10, '\0');  // no comment, disk number or attributes
  append_field<uint32_t>(directory_, zip64 ? kOverflowed : position_);
  directory_ += path + entry_extra;
  ++count_;

  std::string header = std::string(kLocalHeader) + fields;
  std::string extra = zip64 ? zip64_field({size, size}) : "";
  extra += padding_field(position_ + header.size() + 2 + path.size() + extra.size());
  append_field<uint16_t>(header, extra.size());
  emit(header + path + extra);
  emit(content);
}

void ZipWriter::finish() {
  std::string end(kDirectoryEnd64);
  append_field<uint64_t>(end, 44);  // the size of the rest of this part
  append_field(end, kZip64Version);
  append_field(end, kZip64Version);
  append_field<uint64_t>(end, 0);  // disk numbers
  for (const uint64_t value : {count_, count_, uint64_t{directory_.size()}, position_})
    append_field(end, value);

  end += kEnd64Locator;
  append_field<uint32_t>(end, 0);
  append_field<uint64_t>(end, position_ + directory_.size());
  append_field<uint32_t>(end, 1);

  end += kDirectoryEnd;
  append_field<uint32_t>(end, 0);
  append_field<uint16_t>(end, std::min<uint64_t>(count_, 0xffff));
  append_field<uint16_t>(end, std::min<uint64_t>(count_, 0xffff));
  append_field<uint32_t>(end, std::min<uint64_t>(directory_.size(), kOverflowed));
  append_field<uint32_t>(end, std::min<uint64_t>(position_, kOverflowed));
  append_field<uint16_t>(end, 0);
  emit(directory_ + end);
}

void ZipWriter::emit(std::string_view bytes) {
  file_.write(std::as_bytes(std::span(bytes.data(), bytes.size())));
  position_ += bytes.size();
}

}  // namespace ingot::checkpoint
