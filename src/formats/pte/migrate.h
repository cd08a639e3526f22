#pragma once

#include <vector>

#include "formats/common/bytes.h"

namespace ingot::formats::pte {

/// The program, plain or bundled, with an Ingot delegate in the place of each MPS delegate and all else kept.
/// Throws if it has no MPS delegate.
std::vector<std::byte> migrate(const SharedBytes& content);

}  // namespace ingot::formats::pte
