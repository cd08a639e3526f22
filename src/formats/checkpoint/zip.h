#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/os.h"
#include "formats/checkpoint/record.h"

// Zip archives as checkpoints need them. Zip libraries hide where a record's bytes lie, which mapping a file
// and aligning its tensors both depend on.
namespace ingot::checkpoint {

/// The files of an archive by their path below its top folder.
using ZipRecords = std::map<std::string, Record>;

ZipRecords read_zip(const Blob& file);

/// Stores records uncompressed, each at a multiple of 64 bytes.
class ZipWriter {
 public:
  explicit ZipWriter(os::AtomicFile& file) : file_(file) {}
  void add(std::string_view name, std::string_view content);
  void finish();

 private:
  void emit(std::string_view bytes);

  os::AtomicFile& file_;
  std::uint64_t position_ = 0;
  std::uint64_t count_ = 0;
  std::string directory_;
};

}  // namespace ingot::checkpoint
