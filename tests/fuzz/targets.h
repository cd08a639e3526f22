// One target for each parser. Whatever the bytes, it must return or throw an Error, soon and in little
// memory.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/common/bytes.h"

namespace ingot::fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  std::string name;
  void (*read)(formats::Bytes input);
  /// Valid inputs, made from the test data and from the shared corpus where it is present.
  Seeds (*seeds)();

  /// False if the input was refused.
  bool accepts(formats::Bytes input) const;
};

const std::vector<Target>& targets();

/// The parts of `targets`.
std::vector<Target> program_targets();
std::vector<Target> tensor_targets();
std::vector<Target> text_targets();

/// The content of the small files that match a pattern, in tests/data and in the shared corpus.
Seeds files_like(const std::string& pattern);

/// Changes an Ingot blob in a way that keeps it readable. Empty if it was not readable before.
std::vector<std::byte> mutate_blob(formats::Bytes blob, std::uint32_t seed);

}  // namespace ingot::fuzz
