#include "devices/cuda/arguments.h"

#include <array>
#include <utility>

namespace ingot::cuda {
namespace {

using View = gpu::BufferView<std::int64_t>;

TensorMap tensor_map_of(const View& view, std::uint64_t buffer) {
  constexpr int kElementBytes = 2;
  constexpr int kUInt16 = 1;
  constexpr int kSwizzleOf128Bytes = 3;
  constexpr int kFetchesOf256Bytes = 3;
  std::array<std::uint64_t, View::kMostDims> extents{};
  std::array<std::uint64_t, View::kMostDims> strides{};
  std::array<unsigned, View::kMostDims> box{};
  constexpr std::array<unsigned, View::kMostDims> kSteps{1, 1, 1, 1, 1};
  std::uint64_t reach = kElementBytes;
  for (std::size_t dim = 0; dim < view.dims.size(); ++dim) {
    extents[dim] = view.dims[dim].extent;
    strides[dim] = view.dims[dim].stride * kElementBytes;
    box[dim] = view.dims[dim].box;
    reach += (extents[dim] - 1) * strides[dim];
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* const start = reinterpret_cast<void*>(buffer + view.offset * kElementBytes);
  TensorMap map{};
  check(driver().encode_tensor_map(&map, kUInt16, view.dims.size(), start, extents.data(), &strides[1],
                                   box.data(), kSteps.data(), 0, kSwizzleOf128Bytes, kFetchesOf256Bytes, 0),
        "describe a tensor to the copy engine");
  // Drivers up to CUDA 13.1 can mark a small tensor as a large one, and the engine then reads past its end.
  constexpr std::uint64_t kLeastLargeBytes = 128 << 10;
  constexpr std::uint64_t kIsLarge = 1 << 21;
  if (reach < kLeastLargeBytes) map.words[1] &= ~kIsLarge;
  return map;
}

}  // namespace

bool Arguments::resolve(const gpu::Launch& launch, const gpu::Addresses& addresses) {
  values_.resize(launch.arguments.size());
  bool changed = false;
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const std::uint64_t value = launch.arguments[i].resolve(addresses);
    changed |= std::exchange(values_[i], value) != value;
  }
  return changed;
}

KernelNodeParameters Arguments::parameters(const gpu::Launch& launch) {
  maps_.clear();
  for (const View& view : launch.views) maps_.push_back(tensor_map_of(view, values_[view.buffer]));
  pointers_.clear();
  for (std::uint64_t& value : values_) pointers_.push_back(&value);
  for (TensorMap& map : maps_) pointers_.push_back(&map);
  const auto& kernel = static_cast<const Kernel&>(*launch.kernel);
  return {
      kernel.function, {launch.grid[0], 1, 1}, {kernel.threads, 1, 1}, kernel.shared_bytes, pointers_.data()};
}

}  // namespace ingot::cuda
