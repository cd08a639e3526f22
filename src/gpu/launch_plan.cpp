#include "gpu/launch_plan.h"

#include "core/fail.h"
#include "core/overloaded.h"

namespace ingot::gpu {
namespace {

std::array<std::uint32_t, 2> grid_for(int64_t workgroups, const Target& target) {
  const int64_t height = ceil_div(workgroups, target.max_grid_width);
  if (height > target.max_grid_height)
    fail_unsupported("a kernel needs {} workgroups, more than this device can launch", workgroups);
  return {static_cast<std::uint32_t>(ceil_div(workgroups, height)), static_cast<std::uint32_t>(height)};
}

BufferView<int64_t> view_at(const BufferView<Size>& view, SizeValues sizes) {
  BufferView<int64_t> sized{view.buffer, view.offset.at(sizes)};
  for (const auto& dim : view.dims)
    sized.dims.push_back({dim.extent.at(sizes), dim.stride.at(sizes), dim.box});
  return sized;
}

}  // namespace

std::vector<Launch> LaunchPlan::at(SizeValues sizes, const schedule::MemoryLayout& memory,
                                   const Target& target) const {
  const Overloaded resolve{
      [](const Argument& argument) { return argument; },
      [&](Temporary temporary) {
        const std::size_t offset = memory.offsets[temporary.buffer];
        return Argument{Argument::Base::Arena, static_cast<int>(offset / memory.block_bytes),
                        offset % memory.block_bytes};
      },
      [&](Size size) { return Argument{.offset = static_cast<std::uint64_t>(size.at(sizes))}; }};
  std::vector<Launch> launches;
  launches.reserve(steps.size());
  for (const Step& step : steps) {
    Launch& launch = launches.emplace_back(
        Launch{step.kernel, grid_for(step.workgroups.at(sizes), target), {}, step.stage, step.seconds});
    launch.arguments.reserve(step.arguments.size());
    for (const auto& argument : step.arguments) launch.arguments.push_back(std::visit(resolve, argument));
    for (const BufferView<Size>& view : step.views) launch.views.push_back(view_at(view, sizes));
  }
  return launches;
}

}  // namespace ingot::gpu
