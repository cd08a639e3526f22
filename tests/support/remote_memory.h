#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>

#include "core/backend.h"
#include "core/fail.h"

namespace ingot::testing {

/// A device with memory only. Like a GPU's, its addresses fault when the host uses them.
class RemoteMemory final : public Backend {
 public:
  std::atomic<int> uploads = 0;

  Device device() { return Device(*this); }

  const std::string& name() const override { return name_; }
  const std::string& description() const override { return name_; }
  const Capabilities& capabilities() const override { return capabilities_; }

  std::shared_ptr<const Storage> allocate(std::size_t size) override {
    const auto host = Device::cpu().backend().allocate(size);
    return std::make_shared<const Storage>(Storage{device(), translate(host->address), size, host});
  }
  void upload(void* destination, const void* source, std::size_t size) override {
    ++uploads;
    std::memcpy(translate(destination), source, size);
  }
  void download(void* destination, const void* source, std::size_t size) override {
    std::memcpy(destination, translate(source), size);
  }
  void copy(void* destination, const void* source, std::size_t size) override {
    std::memcpy(translate(destination), translate(source), size);
  }
  void fill_zero(void* destination, std::size_t size) override {
    std::memset(translate(destination), 0, size);
  }
  MemoryUse memory_use() const override { return {}; }
  void empty_cache() override {}
  std::shared_ptr<const CompiledPlan> compile(const schedule::Plan& /*plan*/,
                                              const PendingConstants& /*constants*/,
                                              const CompileOptions& /*options*/) override {
    fail_unsupported("this device has only memory");
  }

 private:
  static void* translate(const void* address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(address) ^ (std::uintptr_t{1} << 55));
  }

  std::string name_ = "remote";
  Capabilities capabilities_ = {.is_gpu = true};
};

}  // namespace ingot::testing
