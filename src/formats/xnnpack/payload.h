#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/common/flat_table.h"
#include "ingot_internal/types.h"

// The tables of an XNNPACK blob, decoded but not yet given a meaning.
namespace ingot::formats::xnnpack {

/// Stands for an operand that is left out.
inline constexpr int64_t kNoValue = 0xFFFFFFFF;

enum class Encoding : std::uint8_t {
  Plain,
  /// Integers with one scale and one zero point.
  PerTensor,
  /// Constant integers with a scale for each index of one dim.
  PerChannel,
  /// A constant matrix of integers with a scale for each group in a row.
  PerGroup,
  /// int8 whose scales and zero points are chosen in each run.
  Dynamic,
};

/// Bytes in the blob, or else a key among the program's named data.
struct StoredData {
  Bytes bytes;
  std::string key;
  std::uint64_t size = 0;
};

struct Declaration {
  /// With one element to a number, even if they are stored two to a byte.
  TensorType type;
  bool is_int4 = false;
  Encoding encoding = Encoding::Plain;
  FlatTable quantization;
  /// The index of a constant's data; 0 for any other value.
  std::uint32_t data = 0;
  /// The position among the arguments of the call.
  std::optional<std::uint32_t> input;
  std::optional<std::uint32_t> output;
};

class Payload {
 public:
  explicit Payload(const SharedBytes& blob);

  const std::shared_ptr<const void>& owner() const { return owner_; }
  std::vector<FlatTable> nodes() const;
  const std::map<int64_t, Declaration>& declarations() const { return declarations_; }
  const Declaration& declared(int64_t id) const;
  StoredData data(std::uint32_t index) const;

 private:
  std::shared_ptr<const void> owner_;
  FlatTable root_;
  /// Old blobs have no header, and hold their constants inside the flatbuffer.
  std::optional<Bytes> data_section_;
  std::vector<FlatTable> data_entries_;
  std::map<int64_t, Declaration> declarations_;
};

}  // namespace ingot::formats::xnnpack
