#include "formats/pte/migrate.h"

#include <cstdio>

#include "formats/pte/file.h"
#include "support.h"
#include "tools/migration_check.h"

namespace ingot::cli {

int migrate(const ModelOptions& model, const std::string& new_path) {
  refuse_overwriting(model, new_path);
  const LoadOptions options = load_options(model);
  const formats::SharedBytes old_content = formats::pte::map_file(model.path);
  const std::vector<std::byte> migrated =
      in_context(model.path, [&] { return formats::pte::migrate(old_content); });

  const tools::MigrationCheck check = in_context(model.path, [&] {
    return tools::check_migration(old_content, {migrated, nullptr}, options);
  });
  if (check.difference) {
    fmt::print(stderr, "ingot: {}: the migrated program differs, so nothing was written: {}\n", model.path,
               *check.difference);
    return kOutputsDiffer;
  }
  write_file(new_path, migrated);
  fmt::print("{}: migrated {} MPS delegate{}, with equal outputs ({} before, {} now)\n", new_path,
             check.mps_delegates, check.mps_delegates == 1 ? "" : "s", in_bytes(old_content.bytes.size()),
             in_bytes(migrated.size()));
  return kDone;
}

}  // namespace ingot::cli
