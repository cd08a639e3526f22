#include "formats/common/flat_table.h"

#include <flatbuffers/flatbuffers.h>

#include <algorithm>

namespace ingot::formats {
namespace {

const std::uint8_t* address_in(Bytes buffer, std::size_t position) {
  return reinterpret_cast<const std::uint8_t*>(buffer.data()) + position;
}

flatbuffers::Verifier verifier_of(Bytes buffer) { return {address_in(buffer, 0), buffer.size()}; }

void require_intact(bool intact, std::size_t position) {
  if (!intact) fail("the structure at offset {} is broken: the file is truncated or damaged", position);
}

}  // namespace

FlatTable FlatTable::child(std::size_t position) const {
  FlatTable table = *this;
  table.position_ = follow(position);
  require_intact(verifier_of(buffer_).VerifyTableStart(address_in(buffer_, table.position_)),
                 table.position_);
  return table;
}

FlatTable FlatTable::root(Bytes buffer) {
  FlatTable whole;
  whole.buffer_ = buffer.first(std::min<std::size_t>(buffer.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  return whole.child(0);
}

FlatTable FlatTable::metered() const {
  FlatTable table = *this;
  if (!allowance_) table.allowance_ = std::make_shared<Allowance>(buffer_.size());
  return table;
}

void FlatTable::spend(std::size_t bytes) const {
  if (allowance_) allowance_->spend(bytes);
}

std::size_t FlatTable::field_position(int slot) const {
  if (position_ == 0) return 0;
  const auto* table = reinterpret_cast<const flatbuffers::Table*>(address_in(buffer_, position_));
  const std::size_t offset = table->GetOptionalFieldOffset(flatbuffers::FieldIndexToOffset(slot));
  return offset == 0 ? 0 : position_ + offset;
}

int FlatTable::slot_count() const {
  if (position_ == 0) return 0;
  const auto* table = reinterpret_cast<const flatbuffers::Table*>(address_in(buffer_, position_));
  int count = flatbuffers::ReadScalar<flatbuffers::voffset_t>(table->GetVTable()) / 2 - 2;
  while (count > 0 && !has(count - 1)) --count;
  return std::max(count, 0);
}

std::size_t FlatTable::follow(std::size_t position) const {
  const std::size_t distance = verifier_of(buffer_).VerifyOffset(position);
  require_intact(distance != 0, position);
  return position + distance;
}

Bytes FlatTable::scalar(int slot, std::size_t size) const {
  const std::size_t position = field_position(slot);
  if (position == 0) return {};
  require_intact(verifier_of(buffer_).Verify(position, size), position);
  return buffer_.subspan(position, size);
}

Bytes FlatTable::vector(int slot, std::size_t element_size) const {
  if (!has(slot)) return {};
  const std::size_t start = follow(field_position(slot));
  std::size_t end = 0;
  require_intact(verifier_of(buffer_).VerifyVectorOrString(address_in(buffer_, start), element_size, &end),
                 start);
  return buffer_.first(end).subspan(start + sizeof(flatbuffers::uoffset_t));
}

std::string_view FlatTable::text(int slot) const {
  const Bytes bytes = vector(slot, 1);
  spend(bytes.size());
  return as_text(bytes);
}

FlatTable FlatTable::table(int slot) const { return has(slot) ? child(field_position(slot)) : FlatTable(); }

std::vector<FlatTable> FlatTable::tables(int slot) const {
  const Bytes offsets = vector(slot, sizeof(flatbuffers::uoffset_t));
  constexpr std::size_t kBytesOfDecodedTable = 128;
  spend(offsets.size() / sizeof(flatbuffers::uoffset_t) * kBytesOfDecodedTable);
  std::vector<FlatTable> result;
  for (std::size_t at = 0; at < offsets.size(); at += sizeof(flatbuffers::uoffset_t)) {
    result.push_back(child(offsets.data() - buffer_.data() + at));
  }
  return result;
}

}  // namespace ingot::formats
