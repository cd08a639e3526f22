#include "delegate.h"

#include <executorch/runtime/core/exec_aten/util/tensor_util.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>

#include "core/deprecation.h"
#include "core/os.h"
#include "core/scalar.h"
#include "formats/blob/blob.h"
#include "formats/mps/read.h"
#include "runtime/checking.h"
#include "runtime/method.h"
#include "tools/recording.h"

namespace ingot::delegate {
namespace {

using EtSize = ::executorch::aten::SizesType;
using EtTensor = ::executorch::aten::Tensor;

formats::SharedBytes share(et::FreeableBuffer buffer) {
  const auto owner = std::make_shared<et::FreeableBuffer>(std::move(buffer));
  return {{static_cast<const std::byte*>(owner->data()), owner->size()}, owner};
}

/// What the delegates of a process have in common, so that a weight is on a device once.
class SharedWeights {
 public:
  static SharedWeights& instance() {
    static SharedWeights shared;
    return shared;
  }

  std::shared_ptr<runtime::ConstantCache> constants_on(Device device) {
    const std::lock_guard lock(mutex_);
    auto& constants = constants_[device.name()];
    if (!constants) constants = std::make_shared<runtime::ConstantCache>(device);
    return constants;
  }

  std::shared_ptr<const ir::Weight> find(const et::NamedDataMap* store, const std::string& key,
                                         const ops::Variable& variable) {
    const std::string& name = variable.name.empty() ? key : variable.name;
    const std::lock_guard lock(mutex_);
    // Some loaders make a new copy at each request.
    std::shared_ptr<const et::FreeableBuffer> buffer = loaded_[{store, key}].lock();
    if (!buffer) {
      auto result = store != nullptr ? store->get_data(key) : et::Error::NotFound;
      if (!result.ok()) fail("the weight \"{}\" is missing; load the program with its .ptd file", name);
      loaded_[{store, key}] = buffer = std::make_shared<et::FreeableBuffer>(std::move(*result));
    }
    if (buffer->size() != variable.type.byte_count()) {
      fail("the weight \"{}\" has {} bytes, but should be {}", name, buffer->size(),
           to_string(variable.type));
    }
    return ir::Weight::view(variable.type, static_cast<const std::byte*>(buffer->data()), buffer);
  }

  void forget_unloaded() {
    const std::lock_guard lock(mutex_);
    std::erase_if(loaded_, [](const auto& entry) { return entry.second.expired(); });
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<runtime::ConstantCache>> constants_;
  std::map<std::pair<const et::NamedDataMap*, std::string>, std::weak_ptr<const et::FreeableBuffer>> loaded_;
};

/// ExecuTorch does not say which loaded program a delegate is part of. But a Module loads all its methods
/// with one allocator, and the keys of the named data lie in the program's bytes, so those two tell it.
std::shared_ptr<runtime::SharedState> shared_state_for(et::BackendInitContext& context, Device device) {
  static std::mutex mutex;
  static std::map<std::tuple<const void*, const void*, std::string>, std::weak_ptr<runtime::SharedState>>
      states;

  const char* last_key = nullptr;
  if (const et::NamedDataMap* store = context.get_named_data_map()) {
    const et::Result<std::uint32_t> count = store->get_num_keys();
    const et::Result<const char*> key =
        count.ok() && *count > 0 ? store->get_key(*count - 1) : et::Error::NotFound;
    if (key.ok()) last_key = *key;
  }
  const std::lock_guard lock(mutex);
  std::erase_if(states, [](const auto& entry) { return entry.second.expired(); });
  auto& known = states[{context.get_runtime_allocator(), last_key, device.name()}];
  std::shared_ptr<runtime::SharedState> state = known.lock();
  if (!state) known = state = std::make_shared<runtime::SharedState>();
  return state;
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

formats::Routine read_blob(const et::BackendInitContext& context, const formats::SharedBytes& blob) {
  if (!formats::blob::is_blob(blob.bytes) && formats::has_magic(blob.bytes, 4, "MP00")) {
    warn_deprecated(Deprecated::MpsDelegate);
    return formats::mps::read(blob);
  }
  SharedWeights::instance().forget_unloaded();
  return formats::blob::read(blob, [&](const std::string& key, const ops::Variable& variable) {
    return SharedWeights::instance().find(context.get_named_data_map(), key, variable);
  });
}

Method load_method(et::BackendInitContext& context, const formats::SharedBytes& blob) {
  const Device device = Device::open(setting(context, "device", "INGOT_DEVICE", "auto"));
  const Precision precision =
      precision_from_name(setting(context, "precision", "INGOT_PRECISION", "default"));
  const std::string name = context.get_method_name() != nullptr ? context.get_method_name() : "";
  return runtime::make_method(name, "a delegate of method " + name, read_blob(context, blob),
                              SharedWeights::instance().constants_on(device), precision,
                              shared_state_for(context, device));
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
  const Scalar number = value.isDouble() ? Scalar(value.toDouble())
                        : value.isInt()  ? value.toInt()
                                         : value.toBool();
  number.store(spec.dtype, input.data());
}

/// A dynamic output's shape is known only afterwards, and an MPS blob may give another dtype.
bool is_written_in_place(const et::EValue& value, const TensorSpec& spec) {
  if (!value.isTensor() || spec.dynamic || dtype_of(value.toTensor()) != spec.dtype) return false;
  const auto sizes = value.toTensor().sizes();
  return std::equal(sizes.begin(), sizes.end(), spec.shape.begin(), spec.shape.end());
}

void hand_over_number(const Tensor& result, et::EValue& value) {
  const Scalar number = Scalar::load(result.dtype(), result.to(Device::cpu()).data());
  if (result.dtype() == DType::Bool) {
    value = et::EValue(number.to_bool());
  } else {
    value = number.is_float() ? et::EValue(number.to_double()) : et::EValue(number.to_int());
  }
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

/// The kernels end now, for the call may have begun with compiling them.
void log_kernels(et::EventTracer& tracer, const std::vector<KernelProfile>& kernels) {
  const std::vector<formats::etdump::Timing> timings = tools::kernel_timings(kernels, 0);
  const et_timestamp_t now = et::pal_current_ticks();
  const et_tick_ratio_t tick = et::pal_ticks_to_ns_multiplier();
  const auto in_ticks = [&](std::uint64_t ns) {
    return now - std::min(now, (timings.back().end_ns - ns) * tick.denominator / tick.numerator);
  };
  for (const formats::etdump::Timing& timing : timings) {
    tracer.log_profiling_delegate(timing.name.c_str(), et::kUnsetDelegateDebugIntId,
                                  in_ticks(timing.start_ns), in_ticks(timing.end_ns), timing.metadata.data(),
                                  timing.metadata.size());
  }
}

}  // namespace

Delegate::Delegate(et::BackendInitContext& context, et::FreeableBuffer blob)
    : method_(load_method(context, share(std::move(blob)))),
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
