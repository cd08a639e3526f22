#include "ingot/event.h"

#include "core/fail.h"
#include "runtime/queue.h"

namespace ingot {

bool Event::is_done() const { return impl_ == nullptr || impl_->queue.is_done(*impl_); }

void Event::wait() const {
  if (impl_ != nullptr) impl_->queue.wait(*impl_);
}

void Event::cancel() const {
  if (impl_ != nullptr) impl_->is_cancelled = true;
}

Event::Impl::~Impl() {
  try {
    if (is_captured) in_context(context, [&] { fence->wait(); });
    if (error && !was_error_seen) std::rethrow_exception(error);
  } catch (const Error& unseen) {
    if (unseen.kind() != ErrorKind::Cancelled)
      notice(fmt::format("a call failed, and nothing waited for it: {}", unseen.what()));
  } catch (const std::exception&) {
    notice("a call failed, and nothing waited for it");
  }
}

}  // namespace ingot
