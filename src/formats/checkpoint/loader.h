#pragma once

#include <memory>
#include <vector>

#include "formats/checkpoint/record.h"

namespace ingot::checkpoint {

enum class Mapping : std::uint8_t { Never, IfAligned, Always };

struct LoadRequest {
  const Record* record;
  Device device;
};

/// One storage per request. Checksums, decoding and transfers run side by side, and bytes bound for a GPU go
/// there straight from the file's mapping.
std::vector<std::shared_ptr<const Storage>> load_records(const std::vector<LoadRequest>& requests,
                                                         Mapping mapping, bool verify);

}  // namespace ingot::checkpoint
