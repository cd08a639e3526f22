#include "core/cancellation.h"

#include <utility>

#include "ingot/error.h"

namespace ingot {
namespace {

thread_local CancellationScope* innermost_scope = nullptr;

}  // namespace

CancellationScope::CancellationScope() : outer_(std::exchange(innermost_scope, this)) {}
CancellationScope::~CancellationScope() { innermost_scope = outer_; }

void stop_if_cancelled() {
  if (innermost_scope != nullptr && innermost_scope->is_cancelled())
    throw Error(ErrorKind::Cancelled, "the call was cancelled");
}

}  // namespace ingot
