#include <algorithm>

#include "schedule/draft.h"

namespace ingot::schedule {

void assign_stages(Draft& draft) {
  // A kernel that starts early keeps its result alive for longer, so it moves up only a little. One with a
  // large result fills the device alone, and stays where it is.
  constexpr int kMaxAdvance = 3;
  constexpr int64_t kLargeBytes = 1 << 26;
  const auto is_large = [&](BufferId buffer) {
    return draft.buffers[buffer].kind == Buffer::Kind::Temporary &&
           draft.buffers[buffer].byte_count().typical() >= kLargeBytes;
  };
  std::vector<int> last_write(draft.buffers.size(), -1);
  std::vector<int> last_read(draft.buffers.size(), -1);
  int latest = 0;
  for (Kernel& kernel : draft.kernels) {
    const std::vector<BufferId> read = kernel.buffers_read();
    const std::vector<BufferId> written = kernel.buffers_written();
    int stage =
        std::any_of(written.begin(), written.end(), is_large) ? latest : std::max(0, latest - kMaxAdvance);
    for (const BufferId buffer : read) stage = std::max(stage, last_write[buffer] + 1);
    for (const BufferId buffer : written) {
      if (draft.fillings[buffer] != Filling::Updates) continue;
      stage = std::max({stage, last_write[buffer] + 1, last_read[buffer] + 1});
    }
    for (const BufferId buffer : read) last_read[buffer] = std::max(last_read[buffer], stage);
    for (const BufferId buffer : written) last_write[buffer] = std::max(last_write[buffer], stage);
    kernel.stage = stage;
    latest = std::max(latest, stage);
  }
  std::stable_sort(draft.kernels.begin(), draft.kernels.end(),
                   [](const Kernel& a, const Kernel& b) { return a.stage < b.stage; });
}

}  // namespace ingot::schedule
