// Registers Ingot with ExecuTorch when this library is loaded. No exception gets past this file.
#include <new>

#include "delegate.h"
#include "ingot_internal/errors.h"
#include "ingot_internal/process.h"

namespace ingot::delegate {
namespace {

/// ExecuTorch's errors are bare codes and its log is often compiled out, so the reason goes out as a notice.
template <class Work>
et::Error without_exceptions(et::Error for_bad_input, const Work& work) noexcept {
  try {
    const ForkBarrier barrier;
    work();
    return et::Error::Ok;
  } catch (const Error& error) {
    notice(error.what());
    if (error.kind() == ErrorKind::BadInput) return for_bad_input;
    return error.kind() == ErrorKind::Unsupported ? et::Error::NotSupported : et::Error::Internal;
  } catch (const std::bad_alloc&) {
    return et::Error::MemoryAllocationFailed;
  } catch (const std::exception& error) {
    notice(error.what());
    return et::Error::Internal;
  }
}

class IngotBackend final : public et::BackendInterface {
 public:
  bool is_available() const override { return true; }

  et::Result<et::DelegateHandle*> init(
      et::BackendInitContext& context, et::FreeableBuffer* processed,
      et::ArrayRef<et::CompileSpec> /*the blob says it all*/) const override {
    std::unique_ptr<Delegate> delegate;
    const et::Error error = without_exceptions(et::Error::InvalidProgram, [&] {
      delegate = std::make_unique<Delegate>(context, std::move(*processed));
    });
    if (error != et::Error::Ok) return error;
    return delegate.release();
  }

  et::Error execute(et::BackendExecutionContext& context, et::DelegateHandle* handle,
                    et::Span<et::EValue*> arguments) const override {
    return without_exceptions(et::Error::InvalidArgument, [&] {
      static_cast<Delegate*>(handle)->execute(arguments, context.event_tracer());
    });
  }

  void destroy(et::DelegateHandle* handle) const override { delete static_cast<Delegate*>(handle); }
};

bool register_free_names() {
  static IngotBackend backend;
  for (const char* name : {"IngotBackend", "MPSBackend"}) {
    if (et::get_backend_class(name) != nullptr) continue;
    if (et::register_backend({name, &backend}) != et::Error::Ok) {
      notice(fmt::format("ExecuTorch has no room to register {}", name));
    }
  }
  return true;
}

[[maybe_unused]] const bool kRegistered = register_free_names();

}  // namespace
}  // namespace ingot::delegate
