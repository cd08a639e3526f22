#include "ingot_internal/language.h"
#include "support.h"

namespace ingot::cli {

int prepare(const ModelOptions& model) {
  const LoadOptions options = load_options(model);
  const Program program = Program::load(model.path, options);
  const int plans =
      is_language_model(program) ? LanguageModel::load(model.path, options).prepare() : program.prepare();
  const Device device = program.device();
  fmt::print("{} plan{} for {} ({})\n", plans, plans == 1 ? "" : "s", device.name(),
             printable(device.description()));
  if (device == Device::cpu())
    notice("the CPU compiles in milliseconds and keeps nothing on disk, so nothing was written");
  return kDone;
}

}  // namespace ingot::cli
