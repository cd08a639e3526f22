#pragma once

#include <functional>
#include <string>

#include "devices/cuda/printer.h"
#include "gpu/gpu_backend.h"

namespace ingot::testing {

/// A GPU that compiles and runs nothing, but notes what it is asked to, and refuses and times as told.
class FakeGpu final : public gpu::GpuBackend {
 public:
  struct Kernel final : gpu::LoadedKernel {
    std::string title;
  };

  gpu::Target described = cuda::Target::describe(90, 132, 227 << 10);
  std::function<bool(const gpu::Source&)> refuses = [](const gpu::Source&) { return false; };
  std::function<double(const std::string& title)> microseconds_of = [](const std::string&) { return 100; };
  /// Whether a deadline passes before it is loaded.
  std::function<bool(const gpu::Source&)> is_late = [](const gpu::Source&) { return false; };

  /// The titles of the kernels of each submission that ran.
  std::vector<std::vector<std::string>> submissions;
  std::size_t timed_launches = 0;

  const std::string& name() const override { return name_; }
  const std::string& description() const override { return name_; }
  std::shared_ptr<const Storage> allocate(std::size_t size) override {
    return std::make_shared<const Storage>(Storage{Device(*this), nullptr, size, nullptr});
  }
  void upload(void*, const void*, std::size_t) override {}
  void download(void*, const void*, std::size_t) override {}
  void copy(void*, const void*, std::size_t) override {}
  void fill_zero(void*, std::size_t) override {}
  MemoryUse memory_use() const override { return {}; }
  void empty_cache() override {}

  const gpu::Target& target() const override { return described; }
  std::string identity() const override { return name_; }
  std::string print(const gpu::Code& code, const gpu::Needs& needs) const override {
    return cuda::print_kernel(code, needs);
  }
  std::vector<gpu::Loading> load(std::span<const gpu::Source* const> sources,
                                 gpu::Deadline deadline) override {
    std::vector<gpu::Loading> loadings(sources.size());
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (deadline != gpu::Deadline::max() && is_late(*sources[i])) continue;
      const auto kernel = std::make_shared<Kernel>();
      kernel->title = sources[i]->title;
      loadings[i] = refuses(*sources[i]) ? gpu::Loading{nullptr, "the driver says no"} : gpu::Loading{kernel};
    }
    return loadings;
  }
  gpu::FaultRecord allocate_fault() override { return {std::make_shared<gpu::Fault>()}; }

  std::unique_ptr<gpu::Recording> record(gpu::LaunchSpan launches) override {
    struct Noting final : gpu::Recording {
      Noting(FakeGpu& owner, gpu::LaunchSpan own) : device(owner), launches(own) {}
      void run(const gpu::Addresses&) override {
        std::vector<std::string>& titles = device.submissions.emplace_back();
        for (const gpu::Launch& launch : launches) titles.push_back(title_of(launch));
      }
      std::unique_ptr<Fence> start(const gpu::Addresses&) override { return nullptr; }
      FakeGpu& device;
      gpu::LaunchSpan launches;
    };
    return std::make_unique<Noting>(*this, launches);
  }

  bool has_stopwatch() const override { return true; }
  gpu::Stopwatch stopwatch(std::vector<gpu::LaunchSpan> pieces, const gpu::Addresses&) override {
    return [this, pieces] {
      std::vector<double> times;
      for (const gpu::LaunchSpan piece : pieces) {
        double& time = times.emplace_back();
        for (const gpu::Launch& launch : piece) time += microseconds_of(title_of(launch));
        timed_launches += piece.size();
      }
      return times;
    };
  }

 private:
  static const std::string& title_of(const gpu::Launch& launch) {
    return static_cast<const Kernel&>(*launch.kernel).title;
  }

  std::string name_ = "fake";
};

}  // namespace ingot::testing
