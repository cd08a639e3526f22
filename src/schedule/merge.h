#pragma once

#include <optional>
#include <span>

#include "schedule/draft.h"

// The ways in which kernels become one. These functions know only whether the loops fit together; fuse.cpp
// decides what may move and what is worth it.
namespace ingot::schedule {

/// `producer`, going on to do the work of `consumer` with the values it holds in registers.
std::optional<DraftKernel> append_consumer(const Draft& draft, const DraftKernel& producer,
                                           const DraftKernel& consumer);

/// A Map that computes for itself the rows it reads of these matrix-vector products, if no row would be
/// computed twice. This joins a gate with its value, and a projection with its rotary embedding.
std::optional<DraftKernel> absorb_products(const DraftKernel& consumer,
                                           std::span<const DraftKernel* const> products);

/// A matrix-vector product whose every row computes the vector that `producer` stores, a norm for instance.
std::optional<DraftKernel> absorb_vector(const DraftKernel& product, const DraftKernel& producer);

/// Rebuilds the body with only what the stores and operands use.
void compact(Kernel& kernel);

}  // namespace ingot::schedule
