#include <cstdio>

#include "support.h"

namespace ingot::cli {

int migrate(const ModelOptions& model, const std::string& new_path) {
  refuse_overwriting(model, new_path);
  const tools::Migration migration = tools::migrate_and_check(model.path, load_options(model));
  if (migration.difference) {
    fmt::print(stderr, "ingot: {}: the migrated program differs, so nothing was written: {}\n", model.path,
               *migration.difference);
    return kOutputsDiffer;
  }
  write_file(new_path, migration.program);
  fmt::print("{}: migrated {} MPS delegate{}, with equal outputs ({} before, {} now)\n", new_path,
             migration.mps_delegates, migration.mps_delegates == 1 ? "" : "s", in_bytes(migration.old_bytes),
             in_bytes(migration.program.size()));
  return kDone;
}

}  // namespace ingot::cli
