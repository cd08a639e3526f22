#include "devices/vulkan/executable.h"

#include <bit>

#include "codegen/likeness.h"
#include "codegen/tuner.h"
#include "core/fail.h"
#include "devices/vulkan/recording.h"
#include "devices/vulkan/variants.h"

namespace ingot::vulkan {
namespace {

using schedule::Buffer;
using Storages = std::vector<std::shared_ptr<const Storage>>;

void* address_in(const Buffer& buffer, const Bindings& bindings, const Storages& constants) {
  switch (buffer.kind) {
    case Buffer::Kind::Input: return bindings.inputs[buffer.slot];
    case Buffer::Kind::Output: return bindings.outputs[buffer.slot];
    case Buffer::Kind::State: return bindings.states[buffer.slot];
    case Buffer::Kind::Constant: return constants[buffer.slot]->address;
    case Buffer::Kind::Temporary: break;
  }
  return static_cast<std::byte*>(bindings.arena) + buffer.offset;
}

class VulkanExecutable final : public Executable {
 public:
  VulkanExecutable(const Workshop& workshop, std::vector<Buffer> buffers, Storages constants,
                   std::vector<Dispatch> dispatches)
      : workshop_(workshop),
        buffers_(std::move(buffers)),
        constants_(std::move(constants)),
        addresses_(buffers_.size()),
        recording_(workshop.gpu, workshop.tables, std::move(dispatches)) {}

  void run(const Bindings& bindings) override { play(recording_, bindings); }
  int launch_count() const override { return static_cast<int>(recording_.dispatches().size()); }

  std::vector<double> profile(const Bindings& bindings) override {
    if (workshop_.gpu.adapter().timestamp_bits == 0) {
      fail_unsupported("{} cannot time its kernels", workshop_.backend.name());
    }
    Recording timed(workshop_.gpu, workshop_.tables, recording_.dispatches(),
                    Recording::Timing::EachDispatch);
    play(timed, bindings);
    return timed.microseconds();
  }

 private:
  void play(Recording& recording, const Bindings& bindings) {
    for (std::size_t id = 0; id < buffers_.size(); ++id) {
      addresses_[id] = std::bit_cast<VkDeviceAddress>(address_in(buffers_[id], bindings, constants_));
    }
    recording.run(addresses_);
    recording.check_indices();
  }

  Workshop workshop_;
  std::vector<Buffer> buffers_;
  Storages constants_;
  std::vector<VkDeviceAddress> addresses_;
  Recording recording_;
};

/// Writes a plan's shaders, and chooses among their variants.
class PlanCompiler final : public codegen::TuningTarget {
 public:
  PlanCompiler(const Workshop& workshop, const schedule::Plan& plan, const Storages& constants,
               const CompileOptions& options)
      : workshop_(workshop),
        features_(workshop.gpu.features()),
        context_(codegen::Specializer::context_for(codegen::Specializer::of(options), plan,
                                                   features_.capabilities)),
        constants_(constants),
        specializer_(codegen::Specializer::of(options)) {
    std::map<Digest, std::size_t> group_with;
    for (int kernel = 0; kernel < plan.kernels.size(); ++kernel) {
      const codegen::Likeness likeness(context_, std::array{&plan.kernels[kernel]});
      const auto [entry, is_new] = group_with.emplace(likeness.digest(), groups_.size());
      sites_.push_back({likeness, entry->second});
      if (!is_new) continue;
      Model& model =
          models_.emplace_back(Model{kernel, variants_of(features_, context_, plan.kernels[kernel])});
      model.shaders.resize(model.variants.size());
      groups_.push_back(tuning_group(entry->second));
    }
  }

  std::vector<Dispatch> compile() {
    // A method with varying shapes would tune at every new one.
    return dispatches(context_.shapes_vary ? std::vector<std::size_t>(groups_.size())
                                           : codegen::choose_variants(groups_, *this));
  }

  std::vector<bool> prepare(const std::vector<codegen::Trial>& trials, Deadline deadline) override {
    std::vector<const Shader*> shaders;
    shaders.reserve(trials.size());
    for (const codegen::Trial& trial : trials) shaders.push_back(&shader(trial.group, trial.variant));
    prepared_ = workshop_.pipelines.get(shaders, deadline);
    std::vector<bool> ready;
    for (const std::shared_ptr<const Pipeline>& pipeline : prepared_) ready.push_back(pipeline != nullptr);
    return ready;
  }

  std::function<double()> assemble(const std::vector<std::size_t>& choices) override {
    // Times on a software rasteriser are noise. A plan that takes no time is not tuned.
    const Adapter& adapter = workshop_.gpu.adapter();
    if (adapter.is_software() || adapter.timestamp_bits == 0) return [] { return 0.0; };
    if (scratch_addresses_.empty()) allocate_scratch();
    const auto recording = std::make_shared<Recording>(workshop_.gpu, workshop_.tables, dispatches(choices),
                                                       Recording::Timing::Whole);
    if (!untuned_) untuned_ = recording;
    return [this, recording] {
      recording->run(scratch_addresses_);
      return recording->microseconds()[0];
    };
  }

 private:
  struct Site {
    codegen::Likeness likeness;
    std::size_t group;
  };
  /// The first kernel of a group, whose shaders serve all that are alike.
  struct Model {
    int kernel;
    std::vector<codegen::Variant> variants;
    std::vector<std::optional<Shader>> shaders;
  };

  const Shader& shader(std::size_t group, std::size_t variant) {
    Model& model = models_[group];
    std::optional<Shader>& shader = model.shaders[variant];
    if (!shader)
      shader = write_shader(features_, context_, model.kernel, model.variants[variant], specializer_);
    return *shader;
  }

  codegen::TuningGroup tuning_group(std::size_t index) {
    const Shader& first = shader(index, 0);
    std::string key = fmt::format("{} {} {} {}", workshop_.pipelines.identity(), first.digest.hex(),
                                  first.grid[0], first.grid[1]);
    codegen::TuningGroup group;
    for (const codegen::Variant& variant : models_[index].variants) {
      group.variant_names.push_back(variant.name);
      key += variant.name;
    }
    group.key = Digest::of(key);
    return group;
  }

  std::vector<Argument> arguments_of(const Site& site, std::vector<Argument> arguments) const {
    const codegen::Likeness& model = sites_[models_[site.group].kernel].likeness;
    for (Argument& argument : arguments) {
      if (argument.kind == Argument::Kind::Buffer)
        argument.value = site.likeness.counterpart(model, static_cast<schedule::BufferId>(argument.value));
    }
    return arguments;
  }

  std::vector<Dispatch> dispatches(const std::vector<std::size_t>& choices) {
    std::vector<const Shader*> shaders;
    for (std::size_t group = 0; group < groups_.size(); ++group)
      shaders.push_back(&shader(group, choices[group]));
    const std::vector<std::shared_ptr<const Pipeline>> pipelines = workshop_.pipelines.get(shaders);
    std::vector<Dispatch> result;
    for (std::size_t kernel = 0; kernel < sites_.size(); ++kernel) {
      const Site& site = sites_[kernel];
      const Shader& shader = *shaders[site.group];
      result.push_back({pipelines[site.group], shader.grid, arguments_of(site, shader.pushed),
                        arguments_of(site, shader.tabled), context_.plan.kernels[kernel].stage});
    }
    return result;
  }

  /// Zeros in place of the caller's tensors.
  void allocate_scratch() {
    const auto zeros = [&](std::size_t size) {
      scratch_.push_back(workshop_.backend.allocate(size));
      workshop_.backend.fill_zero(scratch_.back()->address, size);
      return scratch_.back()->address;
    };
    const auto zeros_for = [&](const std::vector<TensorType>& types) {
      std::vector<void*> addresses;
      addresses.reserve(types.size());
      for (const TensorType& type : types) addresses.push_back(zeros(type.byte_count()));
      return addresses;
    };
    const schedule::Plan& plan = context_.plan;
    const std::vector<void*> inputs = zeros_for(plan.inputs);
    const std::vector<void*> outputs = zeros_for(plan.outputs);
    const std::vector<void*> states = zeros_for(plan.states);
    const Bindings bindings{inputs, outputs, states, zeros(plan.arena_bytes)};
    for (const Buffer& buffer : plan.buffers) {
      scratch_addresses_.push_back(std::bit_cast<VkDeviceAddress>(address_in(buffer, bindings, constants_)));
    }
  }

  const Workshop& workshop_;
  const Features& features_;
  codegen::Context context_;
  const Storages& constants_;
  codegen::Specializer* specializer_;
  std::vector<Site> sites_;
  std::vector<codegen::TuningGroup> groups_;
  std::vector<Model> models_;  // of each group

  // These two keep pipelines alive from one trial to the next.
  std::shared_ptr<const Recording> untuned_;
  std::vector<std::shared_ptr<const Pipeline>> prepared_;
  Storages scratch_;
  std::vector<VkDeviceAddress> scratch_addresses_;
};

}  // namespace

std::unique_ptr<Executable> compile_plan(const Workshop& workshop, const schedule::Plan& plan,
                                         std::vector<std::shared_ptr<const Storage>> constants,
                                         const CompileOptions& options) {
  std::vector<Dispatch> dispatches = PlanCompiler(workshop, plan, constants, options).compile();
  return std::make_unique<VulkanExecutable>(workshop, plan.buffers, std::move(constants),
                                            std::move(dispatches));
}

}  // namespace ingot::vulkan
