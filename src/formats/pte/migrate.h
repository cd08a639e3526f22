#pragma once

#include <vector>

#include "formats/pte/file.h"

namespace ingot::formats::pte {

/// Whether a migration replaces it.
bool is_migrated(const File& file, const Delegate& delegate, bool with_xnnpack);

/// The program, plain or bundled, with an Ingot delegate in the place of each MPS delegate, and of each
/// XNNPACK delegate if asked. All else is kept. Throws if there is nothing to replace.
std::vector<std::byte> migrate(const SharedBytes& content, bool with_xnnpack = false);

}  // namespace ingot::formats::pte
