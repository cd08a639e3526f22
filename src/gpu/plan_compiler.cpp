#include "gpu/plan_compiler.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/hasher.h"
#include "core/in_parallel.h"
#include "core/switches.h"
#include "gpu/cost.h"
#include "gpu/launch_groups.h"
#include "gpu/scratch.h"
#include "gpu/tuner.h"
#include "schedule/work.h"

namespace ingot::gpu {
namespace {

using schedule::Buffer;

/// The most launches that a trial runs. Weights that stay in the cache from call to call need not be pushed
/// out.
std::size_t longest_stretch(const schedule::Plan& plan) {
  constexpr int64_t kBytesThatStay = 24 << 20;
  int64_t bytes = 0;
  for (const Buffer& buffer : plan.buffers)
    bytes += buffer.kind == Buffer::Kind::Constant ? buffer.byte_count().typical() : 0;
  return bytes <= kBytesThatStay ? 9 : 512;
}

/// Tiled products need most of the shared memory. Their plans tune to faster variants when every kernel asks
/// for the same split between it and the cache; a decoder's step gets slower with that.
bool wants_one_carveout(const Context& context) {
  return !is_disabled("carveout") &&
         std::any_of(context.plan.kernels.begin(), context.plan.kernels.end(),
                     [](const schedule::Kernel& kernel) { return kernel.is<schedule::Contraction>(); });
}

/// One variant of a group, as far as it has got.
struct Candidate {
  std::optional<Source> source;
  Size workgroups;
  std::vector<Size> sizes;
  std::vector<BufferUse> buffers;
  std::vector<BufferView<Size>> views;
  Loading loading;

  bool is_settled() const { return loading.kernel != nullptr || !loading.refusal.empty(); }
};

class PlanCompiler final : public TuningTarget {
 public:
  PlanCompiler(GpuBackend& backend, const schedule::Plan& plan, const PendingConstants& constants,
               const CompileOptions& options)
      : backend_(backend),
        constants_(constants),
        trace_(options.trace),
        prepares_(options.prepares),
        forced_(options.variant ? options.variant : forced_variant()),
        context_{plan, backend.target()},
        launches_(group_launches(context_, options.allow_tf32)) {
    for (const LaunchGroup& group : launches_.groups) candidates_.emplace_back(group.variants.size());
    for (const LaunchSite& site : launches_.sites)
      seconds_.push_back(
          estimated_seconds(backend, plan, site.kernels, launches_.groups[site.group].uses_matrix_units));
  }

  LaunchPlan compile() {
    Choices choices(launches_.groups.size());
    if (forced_) {
      for (std::size_t group = 0; group < choices.size(); ++group)
        choices[group] = *forced_ % launches_.groups[group].variants.size();
      load(trials_of(choices), Deadline::max());
    } else if (!backend_.is_hardware_gpu() || !backend_.has_stopwatch()) {
      // Times in software are noise.
      settle(choices);
    } else {
      choices = tune(tuning_groups(), *this, prepares_);
    }
    if (is_dumping()) dump("launches.txt", describe(choices));
    return bind(choices);
  }

  void settle(Choices& choices) override {
    for (bool has_changed = true; std::exchange(has_changed, false);) {
      load(trials_of(choices), Deadline::max());
      for (std::size_t group = 0; group < choices.size(); ++group) {
        if (candidates_[group][choices[group]].loading.kernel != nullptr) continue;
        choices[group] = replacement_for({group, choices[group]});
        has_changed = true;
      }
    }
  }

  void write(std::vector<Trial> trials) override {
    std::erase_if(trials, [&](const Trial& trial) { return candidate(trial).source.has_value(); });
    in_parallel(ThreadPool::for_compiling(), trials.size(), [&](std::size_t i, int /*worker*/) {
      const LaunchGroup& group = launches_.groups[trials[i].group];
      const Variant& variant = group.variants[trials[i].variant];
      LaunchCode launch = write_launch(context_, first_site(trials[i].group).kernels, variant);
      Candidate& written = candidate(trials[i]);
      written = {backend_.source_of(launch.code, variant.name), launch.workgroups,
                 std::move(launch.code.sizes), std::move(launch.code.buffers), std::move(launch.code.views)};
      written.source->prefers_shared_memory = has_one_carveout_;
      if (const int64_t bytes = written.source->needs.shared_bytes;
          bytes > context_.device().shared_memory_bytes)
        written.loading.refusal = fmt::format("it needs {} bytes of shared memory", bytes);
    });
  }

  std::vector<Readiness> prepare(const std::vector<Trial>& trials, Deadline deadline) override {
    load(trials, deadline);
    std::vector<Readiness> states;
    for (const Trial& trial : trials) {
      const Candidate& loaded = candidate(trial);
      states.push_back(!loaded.is_settled()               ? Readiness::Late
                       : loaded.loading.kernel != nullptr ? Readiness::Ready
                                                          : Readiness::Refused);
    }
    return states;
  }

  std::function<double()> assemble(const Choices& choices, Stretch stretch) override {
    // Writing a variant may have left a guard that the sizes so far do not meet.
    std::vector<int64_t> sizes = sizes_for_tuning(context_.plan, trace_);
    if (!scratch_ || scratch_->sizes() != sizes) {
      const bool has_run = scratch_ != nullptr;
      scratch_ = std::make_shared<const Scratch>(backend_, context_.plan, std::move(sizes));
      if (has_run) assemble(choices, {})();
    }
    const auto list = std::make_shared<const std::vector<Launch>>(
        bind(choices, stretch).at(scratch_->sizes(), scratch_->memory(), context_.target));
    std::vector<Stopwatch> stopwatches;
    for (const LaunchSpan submission : submissions_of(*list))
      stopwatches.push_back(backend_.stopwatch({submission}, scratch_->addresses()));
    return [list, scratch = scratch_, stopwatches = std::move(stopwatches)] {
      double microseconds = 0;
      for (const Stopwatch& stopwatch : stopwatches) microseconds += stopwatch().front();
      return microseconds;
    };
  }

 private:
  Candidate& candidate(const Trial& trial) { return candidates_[trial.group][trial.variant]; }
  const LaunchSite& first_site(std::size_t group) const {
    return launches_.sites[launches_.groups[group].first_site];
  }

  static std::vector<Trial> trials_of(const Choices& choices) {
    std::vector<Trial> trials;
    for (std::size_t group = 0; group < choices.size(); ++group) trials.push_back({group, choices[group]});
    return trials;
  }

  void load(std::vector<Trial> trials, Deadline deadline) {
    write(trials);
    std::erase_if(trials, [&](const Trial& trial) { return candidate(trial).is_settled(); });
    std::vector<const Source*> sources;
    for (const Trial& trial : trials) sources.push_back(&*candidate(trial).source);
    std::vector<Loading> loadings = backend_.load(sources, deadline);
    for (std::size_t i = 0; i < trials.size(); ++i) candidate(trials[i]).loading = std::move(loadings[i]);
  }

  [[noreturn]] void fail_refused(const Trial& trial) {
    fail_device("{} cannot run the kernel '{}': {}", backend_.name(), candidate(trial).source->title,
                candidate(trial).loading.refusal);
  }

  /// The likeliest variant that has not been refused. After those for matrix units come the portable ones.
  std::size_t replacement_for(const Trial& refused) {
    LaunchGroup& group = launches_.groups[refused.group];
    std::vector<Candidate>& candidates = candidates_[refused.group];
    std::size_t next = 0;
    while (next < candidates.size() && !candidates[next].loading.refusal.empty()) ++next;
    if (next == candidates.size() && std::exchange(group.uses_matrix_units, false)) {
      for (Variant& variant : portable_variants(context_, *first_site(refused.group).kernels[0]))
        group.variants.push_back(std::move(variant));
      candidates.resize(group.variants.size());
    }
    if (next == candidates.size()) fail_refused(refused);
    notice(fmt::format("{} refused the kernel '{}', so '{}' takes its place: {}", backend_.name(),
                       group.variants[refused.variant].name, group.variants[next].name,
                       candidate(refused).loading.refusal));
    return next;
  }

  /// A launch with its neighbours, and as many more as it takes to push its operands out of any cache.
  Stretch stretch_round(std::size_t site) const {
    constexpr std::size_t kCacheBytes = std::size_t{96} << 20;
    std::size_t bytes = 0;
    const auto count_in = [&](std::size_t taken) {
      for (const schedule::Kernel* kernel : launches_.sites[taken].kernels)
        bytes += work_of(context_.plan, *kernel).bytes;
    };
    std::size_t first = site;
    std::size_t end = site + 1;
    count_in(site);
    do {
      if (first > 0) count_in(--first);
      if (end < launches_.sites.size()) count_in(end++);
    } while (bytes < kCacheBytes && end - first < std::min(launches_.sites.size(), longest_stretch_));
    return {first, end - first};
  }

  std::vector<TuningGroup> tuning_groups() {
    write(trials_of(Choices(launches_.groups.size())));
    const std::string device = backend_.identity();
    std::vector<TuningGroup> groups(launches_.groups.size());
    for (std::size_t i = 0; i < groups.size(); ++i) {
      for (const Variant& variant : launches_.groups[i].variants)
        groups[i].variant_names.push_back(variant.name);
      groups[i].stretch = stretch_round(launches_.groups[i].first_site);
      const Candidate& first = candidates_[i][0];
      groups[i].key =
          Hasher()
              .add(device, first.source->digest, first.workgroups.typical(), groups[i].variant_names)
              .digest();
    }
    for (std::size_t i = 0; i < seconds_.size(); ++i) groups[launches_.sites[i].group].seconds += seconds_[i];
    return groups;
  }

  using PlannedArgument = decltype(LaunchPlan::Step::arguments)::value_type;

  PlannedArgument argument_for(schedule::BufferId id) const {
    using Base = Argument::Base;
    const Buffer& buffer = context_.plan.buffers[id];
    switch (buffer.kind) {
      case Buffer::Kind::Input: return Argument{Base::Input, buffer.slot};
      case Buffer::Kind::Output: return Argument{Base::Output, buffer.slot};
      case Buffer::Kind::State: return Argument{Base::State, buffer.slot};
      case Buffer::Kind::Constant:
        return Argument{.offset = reinterpret_cast<std::uintptr_t>(constants_()[buffer.slot]->address)};
      case Buffer::Kind::Temporary: break;
    }
    return LaunchPlan::Temporary{id};
  }

  PlannedArgument argument_for(const Parameter& parameter, const Candidate& chosen,
                               const LaunchSite& site) const {
    if (parameter.kind == Parameter::Kind::Faults) return Argument{Argument::Base::Fault};
    if (parameter.kind == Parameter::Kind::Size) return chosen.sizes[parameter.slot];
    return argument_for(
        site.likeness.counterpart(first_site(site.group).likeness, chosen.buffers[parameter.slot].id));
  }

  LaunchPlan bind(const Choices& choices, Stretch stretch = {}) {
    LaunchPlan bound{.launch_of_kernel = std::vector<std::size_t>(context_.plan.kernels.size())};
    for (std::size_t i = stretch.first; i < launches_.sites.size() && bound.steps.size() < stretch.count;
         ++i) {
      const LaunchSite& site = launches_.sites[i];
      const Trial trial{site.group, choices[site.group]};
      const Candidate& chosen = candidate(trial);
      if (chosen.loading.kernel == nullptr) fail_refused(trial);
      for (const schedule::Kernel* kernel : site.kernels)
        bound.launch_of_kernel[kernel - context_.plan.kernels.data()] = bound.steps.size();
      LaunchPlan::Step step{chosen.loading.kernel,  chosen.workgroups, {},
                            site.kernels[0]->stage, seconds_[i],       chosen.views};
      for (const Parameter& parameter : chosen.source->parameters)
        step.arguments.push_back(argument_for(parameter, chosen, site));
      bound.steps.push_back(std::move(step));
    }
    return bound;
  }

  std::string describe(const Choices& choices) const {
    std::string text;
    for (std::size_t i = 0; i < launches_.sites.size(); ++i) {
      const LaunchSite& site = launches_.sites[i];
      const auto& extents = site.kernels[0]->extents;
      text += fmt::format("launch {}: {} of {}, group {}, variant {}: {}\n", i, site.kernels.size(),
                          formula_of(extents), site.group, choices[site.group],
                          launches_.groups[site.group].variants[choices[site.group]].name);
    }
    return text;
  }

  GpuBackend& backend_;
  const PendingConstants& constants_;
  const SizeTrace* trace_;
  bool prepares_;
  std::optional<unsigned> forced_;
  Context context_;
  LaunchGroups launches_;
  bool has_one_carveout_ = wants_one_carveout(context_);
  std::size_t longest_stretch_ = longest_stretch(context_.plan);
  /// For each group, one for each variant.
  std::vector<std::vector<Candidate>> candidates_;
  /// For each site.
  std::vector<double> seconds_;
  std::shared_ptr<const Scratch> scratch_;
};

}  // namespace

LaunchPlan compile_launches(GpuBackend& backend, const schedule::Plan& plan,
                            const PendingConstants& constants, const CompileOptions& options) {
  return PlanCompiler(backend, plan, constants, options).compile();
}

}  // namespace ingot::gpu
