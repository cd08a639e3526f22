#include "ingot/tensor.h"

#include <gmock/gmock.h>

#include <limits>
#include <numeric>

#include "support/remote_memory.h"

namespace ingot {
namespace {

Tensor counting_from(int first, int count, Device device) {
  const Tensor host = Tensor::empty(DType::Int32, {count});
  std::iota(static_cast<int*>(host.data()), static_cast<int*>(host.data()) + count, first);
  return host.to(device);
}

Tensor view_of(const Tensor& base, Shape shape, Shape strides, std::int64_t offset = 0) {
  return {base.storage(), base.dtype(), std::move(shape), std::move(strides), offset};
}

std::vector<int> elements_of(const Tensor& tensor) {
  const Tensor host = tensor.to(Device::cpu());
  return {static_cast<int*>(host.data()), static_cast<int*>(host.data()) + host.element_count()};
}

TEST(Tensor, RefusesViewsOutsideTheStorage) {
  const Tensor base = counting_from(0, 6, Device::cpu());
  constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();
  EXPECT_THROW(view_of(base, {2, 3}, {3, 1}, 1), Error);
  EXPECT_THROW(view_of(base, {3}, {kHuge}), Error);
  EXPECT_THROW(view_of(base, {2, 2}, {kHuge, kHuge}), Error);
  EXPECT_THROW(view_of(base, {1}, {1}, kHuge), Error);
  EXPECT_THROW(view_of(base, {2}, {-1}, 3), Error);
  EXPECT_THROW(view_of(base, {2}, {1, 1}), Error);
  EXPECT_EQ(view_of(base, {0, 9}, {9, 1}, 100).byte_count(), 0);
  EXPECT_THROW(Tensor().data(), Error);
}

TEST(Tensor, CopiesStridedViewsBetweenAnyDevices) {
  testing::RemoteMemory first;
  testing::RemoteMemory second;
  for (const Device from : {Device::cpu(), first.device()}) {
    for (const Device to : {Device::cpu(), first.device(), second.device()}) {
      const Tensor source = counting_from(0, 8, from);
      EXPECT_THAT(elements_of(source.to(to)), ::testing::ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
      EXPECT_THAT(elements_of(view_of(source, {3, 2}, {1, 3}, 1).to(to)),
                  ::testing::ElementsAre(1, 4, 2, 5, 3, 6));
      EXPECT_THAT(elements_of(view_of(source, {2, 2}, {1, 0}, 5).to(to)), ::testing::ElementsAre(5, 5, 6, 6));
      const Tensor target = counting_from(10, 6, to);
      view_of(target, {2}, {3}, 1).copy_from(view_of(source, {2}, {2}, 4));
      EXPECT_THAT(elements_of(target), ::testing::ElementsAre(10, 4, 12, 13, 6, 15));
    }
  }
}

TEST(Tensor, CopiesBetweenOverlappingViews) {
  const Tensor base = counting_from(0, 4, Device::cpu());
  view_of(base, {2, 2}, {2, 1}).copy_from(view_of(base, {2, 2}, {1, 2}));
  EXPECT_THAT(elements_of(base), ::testing::ElementsAre(0, 2, 1, 3));
  EXPECT_THROW(base.copy_from(counting_from(0, 3, Device::cpu())), Error);
}

}  // namespace
}  // namespace ingot
