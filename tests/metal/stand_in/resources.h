#pragma once

#include "objects.h"
#include "threadgroups.h"

namespace stand_in {

/// Kernels see it at another address than the host does, which faults unless it has been made resident.
class Buffer final : public Object {
 public:
  /// With `bytes`, it is over the caller's pages.
  Buffer(std::size_t length, Word options, const void* bytes = nullptr);
  ~Buffer() override;
  Method method_for(std::string_view selector) override;

  /// As MTLResourceUsage; 0 evicts it.
  void allow(Word usage) const;

 private:
  std::size_t length_;
  Word storage_mode_;
  const void* borrowed_;
  std::size_t mapped_bytes_;
  /// It ends near the end of its pages, so that going past it faults.
  std::size_t lead_;
  std::byte* host_;
  std::byte* on_gpu_;
};

struct PipelineState final : Object {
  explicit PipelineState(std::shared_ptr<const Kernel> compiled) : kernel(std::move(compiled)) {}
  Method method_for(std::string_view selector) override;
  std::size_t most_threads() const;
  std::shared_ptr<const Kernel> kernel;
};

Object* new_command_queue();

}  // namespace stand_in
