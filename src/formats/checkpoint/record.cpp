#include "formats/checkpoint/record.h"

#include <libdeflate.h>

#include <algorithm>

#include "core/backend.h"
#include "formats/checkpoint/dtypes.h"

namespace ingot::checkpoint {
namespace {

/// Multiplies modulo CRC-32's polynomial. The top bit stands for x^0, as in the checksum itself.
std::uint32_t crc_multiply(std::uint32_t left, std::uint32_t right) {
  std::uint32_t product = 0;
  for (std::uint32_t bit = 1U << 31; bit != 0; bit >>= 1) {
    if ((left & bit) != 0) product ^= right;
    right = (right >> 1) ^ ((right & 1) != 0 ? 0xedb88320U : 0);
  }
  return product;
}

[[noreturn]] void fail_damaged_record(const Record& record, std::string_view cause) {
  fail("record {}{} {}; the file is damaged, so download or copy it again", record.name,
       record.shard.empty() ? "" : " of " + record.shard, cause);
}

void inflate_into(const Record& record, void* target) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (inflater == nullptr) fail_device("out of memory while inflating record {}", record.name);
  if (libdeflate_deflate_decompress(inflater.get(), record.stored.bytes.data(), record.stored.bytes.size(),
                                    target, record.size, nullptr) != LIBDEFLATE_SUCCESS) {
    fail_damaged_record(record, "does not inflate to its stated size");
  }
}

void swap_bytes(char* bytes, std::size_t size, DType element) {
  const std::size_t width = size_of(element) / (is_complex(element) ? 2 : 1);
  for (std::size_t start = 0; width > 1 && start + width <= size; start += width) {
    std::reverse(bytes + start, bytes + start + width);
  }
}

}  // namespace

std::uint32_t crc32_of(std::string_view bytes) { return libdeflate_crc32(0, bytes.data(), bytes.size()); }

std::uint32_t crc32_join(std::uint32_t first, std::uint32_t second, std::size_t second_size) {
  // Each byte that follows multiplies the first checksum by x^8.
  for (std::uint32_t power = 1U << (31 - 8); second_size != 0; second_size >>= 1) {
    if ((second_size & 1) != 0) first = crc_multiply(first, power);
    power = crc_multiply(power, power);
  }
  return first ^ second;
}

void check_crc(const Record& record, std::uint32_t actual) {
  if (record.crc != 0 && record.crc != actual) fail_damaged_record(record, "fails its CRC-32 checksum");
}

std::shared_ptr<const Storage> decode(const Record& record, bool verify) {
  const auto memory = Device::cpu().backend().allocate(record.size);
  auto storage =
      std::make_shared<const Storage>(Storage{Device::cpu(), memory->address, record.size, memory});
  if (record.size == 0) return storage;
  if (record.deflated) {
    inflate_into(record, storage->address);
  } else {
    std::memcpy(storage->address, record.stored.bytes.data(), record.size);
  }
  if (verify && record.crc != 0) check_crc(record, crc32_of(bytes_of(*storage)));
  if (record.big_endian) swap_bytes(static_cast<char*>(storage->address), record.size, record.element);
  return storage;
}

Blob content_of(const Record& record) {
  if (record.is_plain()) {
    if (record.crc != 0) check_crc(record, crc32_of(record.stored.bytes));
    return record.stored;
  }
  const auto storage = decode(record, /*verify=*/true);
  return {bytes_of(*storage), storage};
}

}  // namespace ingot::checkpoint
