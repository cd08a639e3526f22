#pragma once

#include "core/backend.h"
#include "devices/vulkan/heap.h"
#include "devices/vulkan/pipelines.h"

namespace ingot::vulkan {

/// The parts of a device that its plans use.
struct Workshop {
  Backend& backend;
  Gpu& gpu;
  Heap& tables;
  Pipelines& pipelines;
};

std::unique_ptr<Executable> compile_plan(const Workshop& workshop, const schedule::Plan& plan,
                                         std::vector<std::shared_ptr<const Storage>> constants,
                                         const CompileOptions& options);

}  // namespace ingot::vulkan
