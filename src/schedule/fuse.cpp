#include <algorithm>
#include <set>

#include "schedule/draft.h"
#include "schedule/merge.h"

namespace ingot::schedule {
namespace {

constexpr int kMaxBodySize = 400;
constexpr std::size_t kMaxBuffers = 24;
constexpr std::size_t kManyPieces = 64;
/// How far back a reduction looks for another one over the same data.
constexpr int kSiblingReach = 4;
/// Beyond this many rows, repeating a norm in each costs more than the launch it saves.
constexpr int64_t kMaxRowsToRepeatVector = 16384;

bool intersect(const std::vector<BufferId>& a, const std::vector<BufferId>& b) {
  return std::find_first_of(a.begin(), a.end(), b.begin(), b.end()) != a.end();
}

/// Visits the kernels in order, and merges each with one that came before. A kernel that has been merged away
/// stays in the list with no stores.
class Fuser {
 public:
  explicit Fuser(Draft& draft)
      : draft_(draft),
        kernels_(draft.kernels),
        readers_(draft.buffers.size()),
        writers_(draft.buffers.size()),
        is_settled_(draft.buffers.size()),
        depth_(kernels_.size()),
        has_dependents_(kernels_.size()) {
    for (int id = 0; id < count(); ++id) {
      compact(kernels_[id]);
      enlist(id);
    }
  }

  void merge_neighbours() {
    for (int id = 0; id < count(); ++id) {
      int place = id;
      if (!kernels_[id].is_pinned && !absorb_products_into(id)) place = append_to_earlier(id);
      for (const int producer : producers_of(place)) {
        has_dependents_[producer] = true;
        depth_[place] = std::max(depth_[place], depth_[producer] + 1);
      }
      for (const BufferId buffer : kernels_[place].buffers_read()) {
        if (writers_[buffer].size() > kManyPieces) is_settled_[buffer] = true;
      }
    }
  }

  /// Saves the launch of a small kernel whose result only matrix-vector products read.
  void repeat_vectors_in_products() {
    for (int id = 0; id < count(); ++id) {
      for (const BufferId buffer : kernels_[id].buffers_written()) {
        if (draft_.buffers[buffer].kind == Buffer::Kind::Temporary) repeat_vector(id, buffer);
      }
    }
  }

  void drop_unread_stores() {
    for (int id = count(); id-- > 0;) replace(id, DraftKernel(kernels_[id]));
    std::erase_if(kernels_, [](const Kernel& kernel) { return kernel.stores.empty(); });
  }

 private:
  int count() const { return static_cast<int>(kernels_.size()); }

  void enlist(int id) {
    for (const BufferId buffer : kernels_[id].buffers_read()) readers_[buffer].insert(id);
    for (const BufferId buffer : kernels_[id].buffers_written()) writers_[buffer].insert(id);
  }

  void remove(int id) {
    for (const BufferId buffer : kernels_[id].buffers_read()) readers_[buffer].erase(id);
    for (const BufferId buffer : kernels_[id].buffers_written()) writers_[buffer].erase(id);
    kernels_[id] = {};
  }

  void replace(int id, DraftKernel kernel) {
    remove(id);
    std::erase_if(kernel.stores, [&](const Store& store) {
      return draft_.buffers[store.buffer].kind == Buffer::Kind::Temporary && readers_[store.buffer].empty();
    });
    if (kernel.stores.empty()) return;
    compact(kernel);
    const std::vector<BufferId> written = kernel.buffers_written();
    if (written.size() < kernel.stores.size()) mark_pieces(kernel);
    kernels_[id] = std::move(kernel);
    enlist(id);
  }

  /// Paired rows store each buffer in two halves.
  void mark_pieces(const Kernel& kernel) {
    std::set<BufferId> seen;
    for (const Store& store : kernel.stores) {
      Filling& filling = draft_.fillings[store.buffer];
      if (!seen.insert(store.buffer).second && filling == Filling::Whole) filling = Filling::Pieces;
    }
  }

  /// The earlier kernels that `id` must follow, in order.
  std::vector<int> producers_of(int id) const {
    std::vector<BufferId> buffers = kernels_[id].buffers_read();
    for (const BufferId buffer : kernels_[id].buffers_written()) {
      if (draft_.fillings[buffer] == Filling::Updates) buffers.push_back(buffer);
    }
    std::set<int> producers;
    for (const BufferId buffer : buffers) {
      const std::set<int>& writers = writers_[buffer];
      const auto end = writers.lower_bound(id);
      // Where the other writers have dependents already, following the last one is following them all.
      const bool last_will_do = draft_.fillings[buffer] == Filling::Updates || is_settled_[buffer];
      producers.insert(last_will_do && end != writers.begin() ? std::prev(end) : writers.begin(), end);
    }
    return {producers.begin(), producers.end()};
  }

  static bool is_manageable(const Kernel& kernel) {
    const std::vector<BufferId> read = kernel.buffers_read();
    const std::vector<BufferId> written = kernel.buffers_written();
    return kernel.body.size() <= kMaxBodySize && read.size() + written.size() <= kMaxBuffers &&
           !intersect(read, written);
  }

  bool update_one_buffer(const Kernel& a, const Kernel& b) const {
    std::vector<BufferId> updated = a.buffers_written();
    std::erase_if(updated, [&](BufferId buffer) { return draft_.fillings[buffer] != Filling::Updates; });
    return intersect(updated, b.buffers_written());
  }

  bool is_private_to(BufferId buffer, int reader) const {
    return draft_.buffers[buffer].kind == Buffer::Kind::Temporary &&
           draft_.fillings[buffer] == Filling::Whole && readers_[buffer].size() == 1 &&
           readers_[buffer].contains(reader);
  }

  bool absorb_products_into(int id) {
    if (!kernels_[id].is<Map>()) return false;
    std::vector<int> absorbed;
    std::vector<const DraftKernel*> products;
    for (const int producer : producers_of(id)) {
      const DraftKernel& product = kernels_[producer];
      if (product.is_matrix_vector && is_private_to(product.stores[0].buffer, id)) {
        absorbed.push_back(producer);
        products.push_back(&product);
      }
    }
    if (products.empty()) return false;
    std::optional<DraftKernel> merged = absorb_products(kernels_[id], products);
    if (!merged || !is_manageable(*merged)) return false;
    for (const int producer : absorbed) remove(producer);
    replace(id, std::move(*merged));
    return true;
  }

  /// The kernels that `id` might join, best first: the end of its longest chain of producers, so that the
  /// others can run beside that chain, and last a reduction over the same data.
  std::vector<int> candidates_for(int id, const std::vector<int>& producers) const {
    std::vector<int> candidates(producers.rbegin(), producers.rend());
    std::stable_sort(candidates.begin(), candidates.end(),
                     [&](int a, int b) { return depth_[a] > depth_[b]; });
    if (!kernels_[id].is<Reduction>()) return candidates;
    const int first = std::max(id - kSiblingReach, producers.empty() ? 0 : producers.back() + 1);
    for (int other = id - 1; other >= first; --other) {
      if (kernels_[other].is<Reduction>() && !kernels_[other].is_matrix_vector &&
          intersect(kernels_[other].buffers_read(), kernels_[id].buffers_read())) {
        candidates.push_back(other);
      }
    }
    return candidates;
  }

  /// Returns where the work of `id` is done afterwards.
  int append_to_earlier(int id) {
    const std::vector<int> producers = producers_of(id);
    for (const int other : candidates_for(id, producers)) {
      // Either `id` moves up, past none of its producers, or `other` moves down, past none of its consumers.
      const bool moves_up = producers.empty() || other >= producers.back();
      if ((!moves_up && has_dependents_[other]) || update_one_buffer(kernels_[other], kernels_[id])) continue;
      std::optional<DraftKernel> merged = append_consumer(draft_, kernels_[other], kernels_[id]);
      if (!merged || !is_manageable(*merged)) continue;
      const int place = moves_up ? other : id;
      remove(moves_up ? id : other);
      replace(place, std::move(*merged));
      return place;
    }
    return id;
  }

  void repeat_vector(int producer, BufferId vector) {
    const std::vector<BufferId> written = kernels_[producer].buffers_written();
    const auto is_whole = [&](BufferId buffer) { return draft_.fillings[buffer] == Filling::Whole; };
    if (!std::all_of(written.begin(), written.end(), is_whole)) return;
    std::vector<std::pair<int, DraftKernel>> replacements;
    for (const int reader : readers_[vector]) {
      const DraftKernel& product = kernels_[reader];
      if (!product.is_matrix_vector || product.extents[kRow].typical() > kMaxRowsToRepeatVector) return;
      std::optional<DraftKernel> merged = absorb_vector(product, kernels_[producer]);
      if (!merged || !is_manageable(*merged)) return;
      replacements.emplace_back(reader, std::move(*merged));
    }
    for (auto& [reader, merged] : replacements) replace(reader, std::move(merged));
  }

  Draft& draft_;
  std::vector<DraftKernel>& kernels_;
  std::vector<std::set<int>> readers_;
  std::vector<std::set<int>> writers_;
  /// Marks the buffers of many pieces that have had their first reader.
  std::vector<bool> is_settled_;
  /// The length of the longest chain of kernels before each.
  std::vector<int> depth_;
  std::vector<bool> has_dependents_;
};

}  // namespace

void fuse_kernels(Draft& draft, const Capabilities& device) {
  Fuser fuser(draft);
  fuser.merge_neighbours();
  if (device.is_gpu) fuser.repeat_vectors_in_products();
  fuser.drop_unread_stores();
}

}  // namespace ingot::schedule
