#include "schedule/occupancy.h"

#include <algorithm>
#include <bit>

namespace ingot::schedule {
namespace {

void add_run(std::map<std::size_t, std::size_t>& runs, std::size_t begin, std::size_t end) {
  auto next = runs.upper_bound(begin);
  const bool extends = next != runs.begin() && std::prev(next)->second >= begin;
  std::size_t& joined_end = (extends ? std::prev(next) : runs.emplace_hint(next, begin, end))->second;
  joined_end = std::max(joined_end, end);
  for (; next != runs.end() && next->first <= joined_end; next = runs.erase(next)) {
    joined_end = std::max(joined_end, next->second);
  }
}

}  // namespace

Occupancy::Occupancy(int stage_count, std::size_t block_bytes)
    : block_bytes_(block_bytes), periods_(2 * std::bit_ceil(static_cast<std::size_t>(stage_count))) {}

/// Visits the fewest periods that make up these stages, and those above them, saying which is which.
template <class Visit>
void Occupancy::visit_periods(int first, int last, const Visit& visit) {
  const auto descend = [&](const auto& self, std::size_t index, int begin, int end) {
    if (end <= first || begin > last) return;
    const bool is_inside = first <= begin && end - 1 <= last;
    visit(periods_[index], is_inside);
    if (is_inside) return;
    self(self, 2 * index, begin, (begin + end) / 2);
    self(self, 2 * index + 1, (begin + end) / 2, end);
  };
  descend(descend, 1, 0, static_cast<int>(periods_.size() / 2));
}

std::size_t Occupancy::lowest_gap(std::size_t size) const {
  // An arena so splintered that this many moves find no gap grows instead.
  constexpr int kMostMoves = 1024;
  std::size_t offset = 0;
  std::size_t clear = 0;
  int moves = 0;
  for (std::size_t turn = 0; clear < obstacles_.size(); turn = (turn + 1) % obstacles_.size()) {
    const Runs& runs = *obstacles_[turn];
    const auto above = moves < kMostMoves ? runs.lower_bound(offset + size) : runs.end();
    if (above == runs.begin() || std::prev(above)->second <= offset) {
      ++clear;
      continue;
    }
    offset = std::prev(above)->second;
    if (const std::size_t room = block_bytes_ - offset % block_bytes_; room < size) offset += room;
    clear = 0;
    ++moves;
  }
  return offset;
}

std::size_t Occupancy::take(std::size_t size, int first, int last) {
  obstacles_.clear();
  visit_periods(first, last, [&](const Period& period, bool is_inside) {
    const Runs& runs = is_inside ? period.at_times : period.throughout;
    if (!runs.empty()) obstacles_.push_back(&runs);
  });
  const std::size_t offset = lowest_gap(size);
  visit_periods(first, last, [&](Period& period, bool is_inside) {
    add_run(period.at_times, offset, offset + size);
    if (is_inside) add_run(period.throughout, offset, offset + size);
  });
  return offset;
}

}  // namespace ingot::schedule
