#pragma once

#include <cstddef>

namespace ingot::os {

inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

std::size_t page_size();
/// The bytes that this process could have, in memory and in swap.
std::size_t memory_size();

/// Asks for huge pages, where the system has them, for memory that is aligned to one. They take fewer faults
/// to fill and fewer address translations to stream through.
void prefer_huge_pages(void* address, std::size_t size);

}  // namespace ingot::os
