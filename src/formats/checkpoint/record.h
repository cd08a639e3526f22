#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "formats/checkpoint/bytes.h"
#include "ingot/tensor.h"

namespace ingot::checkpoint {

/// A run of bytes in a file, and how to decode it.
struct Record {
  std::string name;
  std::string shard;  // the file it is in, if that is not the one opened
  Blob stored;
  std::size_t size = 0;   // once decoded
  std::uint32_t crc = 0;  // of the inflated bytes; 0 if the writer computed none
  bool deflated = false;
  bool big_endian = false;
  DType element = DType::UInt8;  // the widest dtype that views it

  bool is_plain() const { return !deflated && !big_endian; }
};

std::uint32_t crc32_of(std::string_view bytes);
/// The CRC-32 of two runs together, from that of each.
std::uint32_t crc32_join(std::uint32_t first, std::uint32_t second, std::size_t second_size);
/// Throws unless `actual` is the record's checksum, or it has none.
void check_crc(const Record& record, std::uint32_t actual);

/// Inflates, verifies and swaps a record into fresh host memory.
std::shared_ptr<const Storage> decode(const Record& record, bool verify);
/// The verified content, copied only if it needs decoding.
Blob content_of(const Record& record);

inline std::string_view bytes_of(const Storage& host) {
  return {static_cast<const char*>(host.address), host.size};
}

}  // namespace ingot::checkpoint
