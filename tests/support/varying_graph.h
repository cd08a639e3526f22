#pragma once

#include "core/sizes/trace.h"
#include "support/sample.h"

namespace ingot::testing {

/// The same graph with symbols for some of the prime factors of its extents, so that any case can reach the
/// kernels for sizes that vary. Its guards may well admit only the traced values.
ir::Graph with_symbols(const ir::Graph& graph, SizeTrace& trace, Random& random);

/// A random chain of primitives on inputs of these two sizes. Its choices follow from `seed` and from guards,
/// so all sizes that those admit give the same graph.
void build_varying_graph(Sample& sample, std::uint64_t seed, Size n, Size m);

}  // namespace ingot::testing
