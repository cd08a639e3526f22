#include <cstdio>

#include "support.h"

namespace ingot::cli {

int migrate(const ModelOptions& model, const std::string& new_path, bool with_xnnpack) {
  refuse_overwriting(model, new_path);
  const tools::Migration migration = tools::migrate_and_check(model.path, load_options(model), with_xnnpack);
  if (migration.difference) {
    fmt::print(stderr, "ingot: {}: the migrated program differs, so nothing was written: {}\n", model.path,
               *migration.difference);
    return kOutputsDiffer;
  }
  write_file(new_path, migration.program);
  std::vector<std::string> counts;
  for (const auto& [count, kind] :
       {std::pair(migration.mps_delegates, "MPS"), std::pair(migration.xnnpack_delegates, "XNNPACK")}) {
    if (count > 0) counts.push_back(fmt::format("{} {} delegate{}", count, kind, count == 1 ? "" : "s"));
  }
  fmt::print("{}: migrated {}, with equal outputs ({} before, {} now)\n", new_path, joined(counts),
             in_bytes(migration.old_bytes), in_bytes(migration.program.size()));
  return kDone;
}

}  // namespace ingot::cli
