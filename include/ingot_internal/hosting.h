#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "ingot/program.h"
#include "ingot_internal/calling.h"
#include "ingot_internal/function.h"

// For a framework that has its own files and tensors, and gives Ingot parts of a model to run.
namespace ingot::runtime {

/// A method with its own weights and state. `context` starts its error messages.
Method load_function(std::string context, ops::Function function, Device device, Precision precision);

struct HostBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;  // keeps them valid
};

struct BlobOptions {
  std::string method_name;
  Device device;
  Precision precision = Precision::Default;
  /// Gives the weight stored under a key, if there is one. It is used only during the load.
  std::function<std::optional<HostBytes>(const std::string& key)> find_weight;
  /// Any two addresses that identify the loaded program. Its blobs on one device share the buffers that the
  /// file marks as shared.
  std::pair<const void*, const void*> program;
};

/// The method in an Ingot or an MPS blob. A weight is on a device once, however many blobs use it.
Method load_blob(const HostBytes& blob, const BlobOptions& options);

bool has_float64(Device device);

/// For a host that calls a method as its module was called.
const CallingConvention& calling_convention(const Method& method);

}  // namespace ingot::runtime
