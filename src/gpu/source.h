#pragma once

#include <functional>
#include <string>

#include "core/digest.h"
#include "gpu/code/needs.h"

namespace ingot::gpu {

/// A kernel in a device's dialect, with all that the device must know of it.
struct Source {
  using Print = std::function<std::string(const Code&, const Needs&)>;
  Source(const Code& code, std::string title, const Print& print);

  /// For dumps and messages.
  std::string title;
  Geometry geometry;
  Needs needs;
  std::vector<Parameter> parameters;
  /// For the device's compiler alone. It follows the dialect's prelude.
  std::string text;
  /// Stands for the text in caches.
  Digest digest;
  /// Asks for the largest share of a store that shared memory and the first cache divide, where there is one.
  bool prefers_shared_memory = false;
};

inline Source::Source(const Code& code, std::string title, const Print& print)
    : title(std::move(title)),
      geometry(code.geometry),
      needs(needs_of(code)),
      parameters(parameters_of(code, needs)),
      text(print(code, needs)),
      digest(Digest::of(text)) {}

}  // namespace ingot::gpu
