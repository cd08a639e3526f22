#include "delegate.h"

#include <executorch/runtime/core/exec_aten/util/tensor_util.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "ingot_internal/errors.h"
#include "ingot_internal/hosting.h"
#include "ingot_internal/process.h"
#include "ingot_internal/profiling.h"
#include "ingot_internal/tensors.h"
#include "ingot_internal/types.h"

namespace ingot::delegate {
namespace {

using EtSize = ::executorch::aten::SizesType;
using EtTensor = ::executorch::aten::Tensor;

runtime::HostBytes bytes_of(const std::shared_ptr<const et::FreeableBuffer>& buffer) {
  return {{static_cast<const std::byte*>(buffer->data()), buffer->size()}, buffer};
}

/// The named data that some delegate still holds. Some loaders would make a new copy at each request.
class LoadedWeights {
 public:
  static LoadedWeights& instance() {
    static LoadedWeights weights;
    return weights;
  }

  std::optional<runtime::HostBytes> find(const et::NamedDataMap* store, const std::string& key) {
    if (store == nullptr) return std::nullopt;
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const et::FreeableBuffer> buffer = loaded_[{store, key}].lock();
    if (!buffer) {
      auto result = store->get_data(key);
      if (!result.ok()) return std::nullopt;
      loaded_[{store, key}] = buffer = std::make_shared<et::FreeableBuffer>(std::move(*result));
    }
    return bytes_of(buffer);
  }

  void forget_unloaded() {
    const std::lock_guard lock(mutex_);
    std::erase_if(loaded_, [](const auto& entry) { return entry.second.expired(); });
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<const et::NamedDataMap*, std::string>, std::weak_ptr<const et::FreeableBuffer>> loaded_;
};

/// ExecuTorch does not say which loaded program a delegate is part of. But a Module loads all its methods
/// with one allocator, and the keys of the named data lie in the program's bytes, so those two identify it.
std::pair<const void*, const void*> program_identity(et::BackendInitContext& context) {
  const char* last_key = nullptr;
  if (const et::NamedDataMap* store = context.get_named_data_map()) {
    const et::Result<std::uint32_t> count = store->get_num_keys();
    const et::Result<const char*> key =
        count.ok() && *count > 0 ? store->get_key(*count - 1) : et::Error::NotFound;
    if (key.ok()) last_key = *key;
  }
  return {context.get_runtime_allocator(), last_key};
}

/// The load-time option, or else the environment variable, or else `fallback`.
std::string setting(const et::BackendInitContext& context, const char* key, const char* variable,
                    const char* fallback) {
  const et::Result<const char*> option = context.get_runtime_spec<const char*>(key);
  if (option.ok()) return *option;
  if (option.error() != et::Error::NotFound) fail("the backend option \"{}\" must be a string", key);
  const std::string value = os::environment(variable);
  return value.empty() ? fallback : value;
}

Method load_method(et::BackendInitContext& context, et::FreeableBuffer buffer) {
  const runtime::HostBytes blob = bytes_of(std::make_shared<et::FreeableBuffer>(std::move(buffer)));
  LoadedWeights& weights = LoadedWeights::instance();
  weights.forget_unloaded();
  const runtime::BlobOptions options = {
      .method_name = context.get_method_name() != nullptr ? context.get_method_name() : "",
      .device = Device::open(setting(context, "device", "INGOT_DEVICE", "auto")),
      .precision = precision_from_name(setting(context, "precision", "INGOT_PRECISION", "default")),
      .find_weight = [&](const std::string& key) { return weights.find(context.get_named_data_map(), key); },
      .program = program_identity(context),
  };
  return runtime::load_blob(blob, options);
}

DType dtype_of(const EtTensor& tensor) {
  const std::optional<DType> dtype = dtype_from_code(static_cast<int64_t>(tensor.scalar_type()));
  if (!dtype) fail_unsupported("Ingot has no dtype {}", static_cast<int>(tensor.scalar_type()));
  return *dtype;
}

/// Makes `view` refer to the tensor's memory, and allocates only if it did not yet.
void point_at(Tensor& view, const EtTensor& tensor) {
  const auto sizes = tensor.sizes();
  if (view.defined() && view.data() == tensor.const_data_ptr() &&
      std::equal(sizes.begin(), sizes.end(), view.shape().begin(), view.shape().end())) {
    return;
  }
  const Shape shape(sizes.begin(), sizes.end());
  const Tensor dense = Tensor::wrap(tensor.mutable_data_ptr(), dtype_of(tensor), shape);
  const auto strides = tensor.strides();
  view = Tensor(dense.storage(), dense.dtype(), shape, Shape(strides.begin(), strides.end()));
}

void bind_input(Tensor& input, const et::EValue& value, const TensorSpec& spec) {
  if (value.isTensor()) return point_at(input, value.toTensor());
  if (!spec.is_number || !value.isScalar()) fail("an argument is not of the kind that the delegate takes");
  if (!input.defined()) input = Tensor::empty(spec.dtype, {});
  using runtime::Number;
  runtime::set_element(input, 0,
                       value.isDouble() ? Number(value.toDouble())
                       : value.isInt()  ? Number(value.toInt())
                                        : Number(value.toBool()));
}

/// A dynamic output's shape is known only afterwards, and an MPS blob may give another dtype.
bool is_written_in_place(const et::EValue& value, const TensorSpec& spec) {
  if (!value.isTensor() || spec.dynamic || dtype_of(value.toTensor()) != spec.dtype) return false;
  const auto sizes = value.toTensor().sizes();
  return std::equal(sizes.begin(), sizes.end(), spec.shape.begin(), spec.shape.end());
}

void hand_over_number(const Tensor& result, et::EValue& value) {
  value = std::visit([](auto number) { return et::EValue(number); },
                     runtime::get_element(result.to(Device::cpu()), 0));
}

void hand_over_tensor(const Tensor& result, const EtTensor& destination) {
  const std::vector<EtSize> sizes(result.shape().begin(), result.shape().end());
  if (et::resize_tensor(destination, et::ArrayRef<EtSize>(sizes.data(), sizes.size())) != et::Error::Ok) {
    fail("an output of shape {} does not fit the tensor that ExecuTorch planned", to_string(result.shape()));
  }
  Tensor view;
  point_at(view, destination);
  view.copy_from(result.dtype() == view.dtype() ? result : runtime::converted(result, view.dtype()));
}

/// The kernels are laid end to end, counting back from now: the call may have begun with compiling them.
void log_kernels(et::EventTracer& tracer, const std::vector<KernelProfile>& kernels) {
  const auto nanoseconds = [](const KernelProfile& kernel) {
    return std::llround(kernel.microseconds * 1e3);
  };
  const et_timestamp_t now = et::pal_current_ticks();
  const et_tick_ratio_t tick = et::pal_ticks_to_ns_multiplier();
  const auto ticks_ago = [&](std::uint64_t ns) {
    return now - std::min(now, ns * tick.denominator / tick.numerator);
  };
  std::uint64_t remaining_ns = 0;
  for (const KernelProfile& kernel : kernels) remaining_ns += nanoseconds(kernel);
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const et_timestamp_t start = ticks_ago(remaining_ns);
    remaining_ns -= nanoseconds(kernels[i]);
    const std::string metadata = tools::kernel_json(kernels[i]);
    tracer.log_profiling_delegate(tools::kernel_label(kernels[i], i).c_str(), et::kUnsetDelegateDebugIntId,
                                  start, ticks_ago(remaining_ns), metadata.data(), metadata.size());
  }
}

}  // namespace

Delegate::Delegate(et::BackendInitContext& context, et::FreeableBuffer blob)
    : method_(load_method(context, std::move(blob))),
      inputs_(method_.inputs().size()),
      outputs_(method_.outputs().size()) {}

void Delegate::execute(et::Span<et::EValue*> arguments, et::EventTracer* tracer) {
  if (arguments.size() != inputs_.size() + outputs_.size()) {
    fail("a delegate with {} inputs and {} outputs is called with {} arguments; `ingot inspect` says why",
         inputs_.size(), outputs_.size(), arguments.size());
  }
  const auto output = [&](std::size_t i) -> et::EValue& { return *arguments[inputs_.size() + i]; };
  const auto in_place = [&](std::size_t i) { return is_written_in_place(output(i), method_.outputs()[i]); };
  for (std::size_t i = 0; i < inputs_.size(); ++i) bind_input(inputs_[i], *arguments[i], method_.inputs()[i]);
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (in_place(i)) point_at(outputs_[i], output(i).toTensor());
  }
  if (tracer != nullptr &&
      tracer->event_tracer_profiling_level() == et::EventTracerProfilingLevel::kProfileAllEvents) {
    log_kernels(*tracer, method_.profile(inputs_, outputs_));
  } else {
    method_.run(inputs_, outputs_);
  }
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (in_place(i)) continue;
    if (output(i).isTensor()) {
      hand_over_tensor(outputs_[i], output(i).toTensor());
    } else if (method_.outputs()[i].is_number) {
      hand_over_number(outputs_[i], output(i));
    } else {
      fail("output {} is a tensor, but its argument is not", i);
    }
  }
}

}  // namespace ingot::delegate
