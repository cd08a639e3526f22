#pragma once

#include <optional>
#include <string>

#include "formats/common/bytes.h"
#include "ingot/program.h"

namespace ingot::tools {

struct MigrationCheck {
  int mps_delegates = 0;
  /// Where the outputs first differ, if they do.
  std::optional<std::string> difference;
};

/// Runs a program and its migrated form on the bundled test cases and on generated inputs.
MigrationCheck check_migration(const formats::SharedBytes& before, const formats::SharedBytes& after,
                               const LoadOptions& options);

}  // namespace ingot::tools
