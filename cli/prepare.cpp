#include "support.h"

namespace ingot::cli {

int prepare(const ModelOptions& model) {
  const Program program = Program::load(model.path, load_options(model));
  const int plans = program.prepare();
  const Device device = program.device();
  fmt::print("{} plan{} for {} ({})\n", plans, plans == 1 ? "" : "s", device.name(),
             printable(device.description()));
  if (device == Device::cpu())
    notice("the CPU compiles in milliseconds and keeps nothing on disk, so nothing was written");
  return kDone;
}

}  // namespace ingot::cli
