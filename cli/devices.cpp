#include <cstdio>

#include "support.h"

namespace ingot::cli {
namespace {

/// Prints as it goes, so that a crash shows where it came.
bool passes_checks(const std::string& name) {
  fmt::print("\n{}\n", name);
  bool passes = true;
  const auto report = [&](const tools::CheckResult& result) {
    fmt::print("  {:<7}{}{}\n", result.fault ? "FAILED" : "ok", result.name,
               result.fault ? ": " + printable(*result.fault) : "");
    std::fflush(stdout);
    passes = passes && !result.fault;
  };
  try {
    tools::check_device(Device::open(name), report);
  } catch (const Error& error) {
    report({"opening it", error.what()});
  }
  return passes;
}

}  // namespace

int list_devices() {
  for (const DeviceInfo& device : Device::list()) {
    fmt::print("{:<9} {}{}\n", device.name, device.available ? "" : "not available: ", device.description);
  }
  return kDone;
}

int check_devices(const std::string& only) {
  std::vector<std::string> names;
  if (!only.empty()) names.push_back(Device::open(only).name());
  for (const DeviceInfo& device : Device::list()) {
    if (only.empty() && device.available) names.push_back(device.name);
  }
  list_devices();
  std::vector<std::string> failed;
  for (const std::string& name : names) {
    if (!passes_checks(name)) failed.push_back(name);
  }
  fmt::print("\n{}\n",
             failed.empty() ? "all agree with the interpreter" : "checks failed on " + joined(failed));
  return failed.empty() ? kDone : kOutputsDiffer;
}

}  // namespace ingot::cli
