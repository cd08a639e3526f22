#include "ingot/program.h"

#include <mutex>

#include "core/device_use.h"
#include "core/fork.h"
#include "core/memory_limit.h"
#include "formats/pte/delegates.h"
#include "formats/pte/read_method.h"
#include "formats/pte/weight_match.h"
#include "ingot_internal/errors.h"
#include "runtime/method.h"
#include "runtime/prepare.h"
#include "runtime/program_file.h"

namespace ingot {

namespace pte = formats::pte;

struct Program::Impl {
  Impl(std::string source, formats::SharedBytes content, const LoadOptions& options)
      : source(std::move(source)),
        file(in_context(this->source, [&] { return pte::File(std::move(content)); })),
        weights(in_context(this->source, [&] { return pte::NamedWeights(file); })),
        precision(options.precision),
        max_trips(options.max_trips),
        seed(options.seed),
        planners(file.method_names().size()) {
    if (max_trips < 0) fail("max_trips is {}; it cannot be negative", max_trips);
    for (const std::string& path : options.data_files) weights.add_data_file(path);
    if (!options.weights.empty()) take_weights(options.weights);
    constants = std::make_shared<runtime::ConstantCache>(options.device ? *options.device : Device::open());
  }

  void take_weights(const std::map<std::string, Tensor>& given) {
    const ForkBarrier barrier;
    const std::vector<std::string> remarks =
        in_context(source, [&] { return pte::check_weight_names(file, weights, given); });
    for (const std::string& remark : remarks) notice(fmt::format("{}: {}", source, remark));
    weights.add_given(given);
  }

  formats::Routine read(int method) const {
    pte::MethodRoutine routine = pte::read_method(file, weights, method);
    for (const pte::Delegate& delegate : file.delegates(method)) {
      if (pte::holds_mps_blob(file, delegate)) warn_deprecated(Deprecated::MpsDelegate);
    }
    return routine;
  }

  std::shared_ptr<runtime::Planner> planner_of(int method) const {
    const std::scoped_lock lock(mutex);
    if (!planners[method])
      planners[method] = std::make_shared<runtime::Planner>(read(method), constants, precision);
    return planners[method];
  }

  Method instantiate(std::string_view name, const Method::Impl* peer) const {
    const ForkBarrier barrier;
    const int index = in_context(source, [&] { return file.find_method(name); });
    const std::string& found = file.method_names()[index];
    const std::string context = fmt::format("{}: method {}", source, found);
    return in_context(context, [&] {
      auto shared = peer != nullptr ? runtime::shared_state_of(*peer, *constants)
                                    : std::make_shared<runtime::SharedState>();
      return runtime::make_method(found, context, planner_of(index), {std::move(shared), max_trips, seed});
    });
  }

  std::string source;
  pte::File file;
  pte::NamedWeights weights;
  Precision precision;
  int64_t max_trips;
  std::optional<std::uint64_t> seed;
  std::shared_ptr<runtime::ConstantCache> constants;
  mutable std::mutex mutex;
  /// For each method, once it has had an instance.
  mutable std::vector<std::shared_ptr<runtime::Planner>> planners;
};

const pte::File& runtime::file_of(const Program& program) { return implementation_of(program).file; }
const pte::NamedWeights& runtime::named_data_of(const Program& program) {
  return implementation_of(program).weights;
}

std::shared_ptr<runtime::Planner> runtime::planner_with_limit(const Program& program,
                                                              std::optional<passes::KeyLimit> limit) {
  const Program::Impl& loaded = implementation_of(program);
  formats::Routine routine = loaded.planner_of(loaded.file.find_method({}))->routine();
  for (const ops::VariableId state : routine.function.states) {
    std::string& key = routine.function.variables[state.index].shared_as;
    if (key.empty()) key = fmt::format("variable {}", state.index);
  }
  return std::make_shared<Planner>(std::move(routine), loaded.constants, loaded.precision, /*may_cut=*/true,
                                   limit);
}

Program::Program(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Program Program::load(const std::string& path, const LoadOptions& options) {
  return reporting_exhaustion(
      path, [&] { return Program(std::make_shared<const Impl>(path, pte::map_file(path), options)); });
}

Program Program::load(std::span<const std::byte> bytes, std::shared_ptr<const void> owner,
                      const LoadOptions& options) {
  constexpr const char* kSource = "program in memory";
  return reporting_exhaustion(kSource, [&] {
    return Program(
        std::make_shared<const Impl>(kSource, formats::SharedBytes{bytes, std::move(owner)}, options));
  });
}

Device Program::device() const { return impl_->constants->device(); }

std::vector<std::string> Program::method_names() const { return impl_->file.method_names(); }

Method Program::method(std::string_view name) const {
  return reporting_exhaustion(impl_->source, [&] { return impl_->instantiate(name, nullptr); });
}

Method Program::method_sharing_state(std::string_view name, const Method& peer) const {
  if (!peer.impl_) fail("the method to share state with has been moved from");
  return reporting_exhaustion(impl_->source, [&] { return impl_->instantiate(name, peer.impl_.get()); });
}

int Program::prepare() const {
  const ForkBarrier barrier;
  usable_backend(device());
  int plans = 0;
  for (int method = 0; method < std::ssize(impl_->planners); ++method) {
    const std::string context =
        fmt::format("{}: method {}", impl_->source, impl_->file.method_names()[method]);
    reporting_exhaustion(context, [&] {
      in_context(context, [&] {
        const std::shared_ptr<runtime::Planner> planner = impl_->planner_of(method);
        runtime::prepare(planner, context);
        plans += planner->plan_count();
      });
    });
  }
  return plans;
}

}  // namespace ingot
