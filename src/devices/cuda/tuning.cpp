#include "devices/cuda/tuning.h"

#include <algorithm>

#include "codegen/tuner.h"
#include "core/switches.h"
#include "core/thread_pool.h"

namespace ingot::cuda {
namespace {

/// Stand-ins for the tensors of a call, so that tuning touches nothing of the user's.
class ScratchBindings {
 public:
  ScratchBindings(Memory& memory, const schedule::Plan& plan) {
    const auto zeros = [&](std::size_t size) {
      memory.fill_zero(blocks_.emplace_back(memory.allocate(size)).get(), size);
      return blocks_.back().get();
    };
    for (const TensorType& type : plan.inputs) inputs_.push_back(zeros(type.byte_count()));
    for (const TensorType& type : plan.outputs) outputs_.push_back(zeros(type.byte_count()));
    for (const TensorType& type : plan.states) states_.push_back(zeros(type.byte_count()));
    arena_ = zeros(plan.arena_bytes);
  }
  Bindings bindings() const { return {inputs_, outputs_, states_, arena_}; }

 private:
  std::vector<std::shared_ptr<void>> blocks_;
  std::vector<void*> inputs_;
  std::vector<void*> outputs_;
  std::vector<void*> states_;
  void* arena_;
};

/// Shared memory and the first cache divide one store, of which tiled products need most. Their plans tune to
/// faster variants when every kernel asks for that split; a decoder's step gets slower with it.
bool wants_one_carveout(const schedule::Plan& plan) {
  return !is_disabled("carveout") &&
         std::any_of(plan.kernels.begin(), plan.kernels.end(), [](const schedule::Kernel& kernel) {
           return kernel.kind == schedule::KernelKind::Contraction;
         });
}

class PlanTuning : public codegen::TuningTarget {
 public:
  PlanTuning(Gpu& gpu, const codegen::Context& context, const std::vector<Launch>& launches,
             const FixedAddresses& fixed)
      : gpu_(gpu), context_(context), launches_(launches), fixed_(fixed) {
    for (std::size_t i = 0; i < launches.size(); ++i) {
      group_of_.push_back(launches[i].model == i ? groups_.size() : group_of_[launches[i].model]);
      if (launches[i].model == i) add_group(i);
    }
    const int processors = gpu.target.capabilities.processor_count;
    in_parallel(groups_.size(), [&](std::size_t group) {
      const KernelText& text = text_of(candidates_[group][0]);
      const Digest source = gpu.kernels.compiler().key_of(text.digest);
      groups_[group].key = Digest::of(fmt::format("{} {} {}", source.hex(), text.blocks, processors));
    });
  }

  std::vector<GraphStep> best_steps() {
    const std::vector<std::size_t> choices = codegen::choose_variants(groups_, *this);
    if (is_dumping()) dump("launches.txt", describe(choices));
    return steps_for(choices);
  }

  std::vector<bool> prepare(const std::vector<codegen::Trial>& trials, Deadline deadline) override {
    std::vector<Candidate*> wanted;
    for (const codegen::Trial& trial : trials) wanted.push_back(&candidates_[trial.group][trial.variant]);
    load(wanted, deadline);
    std::vector<bool> ready;
    for (const Candidate* candidate : wanted) ready.push_back(candidate->kernel.function != nullptr);
    return ready;
  }

  std::function<double()> assemble(const std::vector<std::size_t>& choices) override {
    struct Assembly {
      std::vector<GraphStep> steps;
      std::optional<LaunchGraph> graph;
    };
    if (!scratch_) scratch_.emplace(gpu_.memory, context_.plan);
    const auto assembly = std::make_shared<Assembly>();
    assembly->steps = steps_for(choices);
    assembly->graph.emplace(assembly->steps, fixed_, scratch_->bindings(), gpu_.target.overlaps_launches);
    return [this, assembly] { return stopwatch_.microseconds(*assembly->graph, *assembly->graph); };
  }

 private:
  /// One variant of a group, as written for the group's first launch.
  struct Candidate {
    std::size_t launch;
    std::size_t variant;
    std::optional<KernelText> text;
    LoadedKernel kernel;
  };

  template <class Work>
  static void in_parallel(std::size_t count, const Work& work) {
    std::vector<std::exception_ptr> failures(count);
    ThreadPool::shared().run(static_cast<int64_t>(count), [&](int64_t task, int /*worker*/) {
      try {
        work(task);
      } catch (...) {
        failures[task] = std::current_exception();
      }
    });
    for (const std::exception_ptr& failure : failures) {
      if (failure) std::rethrow_exception(failure);
    }
  }

  void add_group(std::size_t launch) {
    codegen::TuningGroup& group = groups_.emplace_back();
    std::vector<Candidate>& candidates = candidates_.emplace_back();
    for (const codegen::Variant& variant : launches_[launch].variants) {
      group.variant_names.push_back(variant.name);
      candidates.push_back({launch, candidates.size()});
    }
  }

  const KernelText& text_of(Candidate& candidate) const {
    const Launch& launch = launches_[candidate.launch];
    if (!candidate.text) candidate.text = write_launch(context_, launch, launch.variants[candidate.variant]);
    return *candidate.text;
  }

  void load(std::vector<Candidate*> wanted, Deadline deadline) {
    std::erase_if(wanted, [](const Candidate* candidate) { return candidate->kernel.function != nullptr; });
    std::vector<const KernelText*> texts(wanted.size());
    in_parallel(wanted.size(), [&](std::size_t i) { texts[i] = &text_of(*wanted[i]); });
    std::vector<LoadedKernel> kernels = gpu_.kernels.load(texts, deadline);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (has_one_carveout_ && kernels[i].function != nullptr) {
        check(driver().set_function_attribute(kernels[i].function, FunctionAttribute::PreferredSharedPercent,
                                              100),
              "set a kernel's share of shared memory");
      }
      wanted[i]->kernel = std::move(kernels[i]);
    }
  }

  std::vector<GraphStep> steps_for(const std::vector<std::size_t>& choices) {
    std::vector<Candidate*> chosen;
    for (std::size_t group = 0; group < groups_.size(); ++group)
      chosen.push_back(&candidates_[group][choices[group]]);
    load(chosen, Deadline::max());
    std::vector<GraphStep> steps;
    for (std::size_t i = 0; i < launches_.size(); ++i) {
      const Candidate& candidate = *chosen[group_of_[i]];
      steps.push_back(GraphStep::of(*candidate.text, candidate.kernel,
                                    buffers_for(context_.plan, launches_, i, *candidate.text)));
    }
    return steps;
  }

  std::string describe(const std::vector<std::size_t>& choices) const {
    std::string text;
    for (std::size_t i = 0; i < launches_.size(); ++i) {
      const std::size_t group = group_of_[i];
      const auto& extents = launches_[i].kernels[0]->extents;
      text += fmt::format("launch {}: {} of {}, group {}, variant {}: {}\n", i, launches_[i].kernels.size(),
                          to_string(Shape(extents.begin(), extents.end())), group, choices[group],
                          groups_[group].variant_names[choices[group]]);
    }
    return text;
  }

  Gpu& gpu_;
  const codegen::Context& context_;
  const std::vector<Launch>& launches_;
  FixedAddresses fixed_;
  bool has_one_carveout_ = wants_one_carveout(context_.plan);
  std::vector<std::size_t> group_of_;
  std::vector<codegen::TuningGroup> groups_;
  std::vector<std::vector<Candidate>> candidates_;
  std::optional<ScratchBindings> scratch_;
  Stopwatch stopwatch_;
};

std::unique_ptr<EventTag, Status (*)(Event)> new_event() {
  Event event = nullptr;
  check(driver().create_event(&event, 0), "create an event");
  return {event, driver().destroy_event};
}

}  // namespace

std::vector<GraphStep> tuned_steps(Gpu& gpu, const codegen::Context& context,
                                   const std::vector<Launch>& launches, const FixedAddresses& fixed) {
  return PlanTuning(gpu, context, launches, fixed).best_steps();
}

Stopwatch::Stopwatch() : start_(new_event()), end_(new_event()) {}

double Stopwatch::microseconds(const LaunchGraph& graph, const LaunchGraph& before) const {
  before.launch(thread_stream());
  check(driver().record_event(start_.get(), thread_stream()), "record an event");
  graph.launch(thread_stream());
  check(driver().record_event(end_.get(), thread_stream()), "record an event");
  check(driver().synchronize(thread_stream()), "run a graph");
  float milliseconds = 0;
  check(driver().elapsed_milliseconds(&milliseconds, start_.get(), end_.get()), "time a graph");
  return milliseconds * 1000.0;
}

}  // namespace ingot::cuda
