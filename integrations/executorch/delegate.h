#pragma once

#include <executorch/runtime/backend/interface.h>

#include <vector>

#include "ingot/program.h"

namespace ingot::delegate {

namespace et = ::executorch::runtime;

/// One delegate of a loaded ExecuTorch method. Failures are thrown as ingot::Error.
class Delegate {
 public:
  /// Takes over `blob`, an Ingot or an MPS blob.
  Delegate(et::BackendInitContext& context, et::FreeableBuffer blob);

  /// `arguments` are the inputs, then the outputs. A `tracer`, if there is one, gets the time of each kernel.
  void execute(et::Span<et::EValue*> arguments, et::EventTracer* tracer);

 private:
  Method method_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
};

}  // namespace ingot::delegate
