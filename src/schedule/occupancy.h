#pragma once

#include <cstddef>
#include <map>
#include <vector>

namespace ingot::schedule {

/// Which bytes of an arena are taken in which stages. A tree over the stages keeps the cost of a tensor
/// independent of how long it lives.
class Occupancy {
 public:
  /// Nothing is put across a multiple of `block_bytes`, and nothing larger is asked for.
  Occupancy(int stage_count, std::size_t block_bytes);

  /// Takes the lowest `size` bytes that are free from stage `first` to `last`, and returns their offset.
  std::size_t take(std::size_t size, int first, int last);

 private:
  /// The end of each run of taken bytes, by its start. No two touch.
  using Runs = std::map<std::size_t, std::size_t>;
  struct Period {
    Runs throughout;  // of the tensors whose lives are cut into this period and others
    Runs at_times;    // of those, and of the tensors in the periods below
  };

  template <class Visit>
  void visit_periods(int first, int last, const Visit& visit);
  std::size_t lowest_gap(std::size_t size) const;

  std::size_t block_bytes_;
  /// The children of period `i` are `2i` and `2i + 1`, and the second half are the stages.
  std::vector<Period> periods_;
  std::vector<const Runs*> obstacles_;
};

}  // namespace ingot::schedule
