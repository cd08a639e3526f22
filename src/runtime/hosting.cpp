#include "ingot_internal/hosting.h"

#include <map>
#include <mutex>
#include <tuple>

#include "core/backend.h"
#include "core/fail.h"
#include "formats/blob/blob.h"
#include "formats/mps/read.h"
#include "runtime/method.h"

namespace ingot::runtime {
namespace {

/// What the blobs of a process have in common.
class BlobResources {
 public:
  static BlobResources& instance() {
    static BlobResources resources;
    return resources;
  }

  std::shared_ptr<ConstantCache> constants_on(Device device) {
    const std::lock_guard lock(mutex_);
    auto& constants = constants_[device.name()];
    if (!constants) constants = std::make_shared<ConstantCache>(device);
    return constants;
  }

  std::shared_ptr<SharedState> state_for(const BlobOptions& options) {
    const std::lock_guard lock(mutex_);
    std::erase_if(states_, [](const auto& entry) { return entry.second.expired(); });
    auto& known = states_[{options.program.first, options.program.second, options.device.name()}];
    std::shared_ptr<SharedState> state = known.lock();
    if (!state) known = state = std::make_shared<SharedState>();
    return state;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<ConstantCache>> constants_;
  std::map<std::tuple<const void*, const void*, std::string>, std::weak_ptr<SharedState>> states_;
};

formats::Routine read_hosted_blob(const formats::SharedBytes& blob, const BlobOptions& options) {
  if (!formats::blob::is_blob(blob.bytes) && formats::has_magic(blob.bytes, 4, "MP00")) {
    warn_deprecated(Deprecated::MpsDelegate);
    return formats::mps::read(blob);
  }
  return formats::blob::read(blob, [&](const std::string& key, const ops::Variable& variable) {
    const std::string& name = variable.name.empty() ? key : variable.name;
    const std::optional<HostBytes> weight = options.find_weight(key);
    if (!weight) fail("the weight \"{}\" is missing; load the program with its .ptd file", name);
    const TensorType type = formats::blob::stored_type(variable);
    if (weight->bytes.size() != type.byte_count())
      fail("the weight \"{}\" has {} bytes, but should be {}", name, weight->bytes.size(), to_string(type));
    return ir::Weight::view(type, weight->bytes.data(), weight->owner);
  });
}

}  // namespace

Method load_function(std::string context, ops::Function function, Device device, Precision precision) {
  return make_method("", std::move(context),
                     std::make_shared<Planner>(formats::Routine{std::move(function)},
                                               std::make_shared<ConstantCache>(device), precision));
}

Method load_blob(const HostBytes& blob, const BlobOptions& options) {
  BlobResources& resources = BlobResources::instance();
  return make_method(options.method_name, "method " + options.method_name,
                     std::make_shared<Planner>(read_hosted_blob({blob.bytes, blob.owner}, options),
                                               resources.constants_on(options.device), options.precision),
                     {resources.state_for(options)});
}

bool has_float64(Device device) { return device.backend().capabilities().has_float64; }

}  // namespace ingot::runtime
