#pragma once

#include "core/capabilities.h"
#include "ir/graph.h"
#include "passes/optimize.h"

// Each pass returns a graph that computes the same results.
namespace ingot::passes {

/// Drops arithmetic and casts that change nothing, and computes before broadcasting rather than after.
ir::Graph simplify(const ir::Graph& graph);

/// Finds the product, scaling, masking, softmax and product that export makes of attention.
ir::Graph recover_attention(const ir::Graph& graph);

/// Leaves out the keys that the limit says are hidden.
ir::Graph limit_keys(const ir::Graph& graph, KeyLimit limit);

/// Where rows are scattered into a blank tensor and fill much of it, scatters only their numbers, and gathers
/// the rows. A gather fuses with what reads it.
ir::Graph invert_scatters(const ir::Graph& graph);

/// Takes attention apart again where the device has no kernel for it.
ir::Graph expand_unsupported_attention(const ir::Graph& graph, const Capabilities& device);

/// Tells each attention over many keys which of them its rows see. Layers with one mask share the work.
ir::Graph find_visible_keys(const ir::Graph& graph, const Capabilities& device);

/// Gives scales of one to int8 weights that a program only converts, and scales after the product. Devices
/// then take them for the quantised weights that they are.
ir::Graph scale_integer_weights(const ir::Graph& graph);

/// Rounds the float32 operands of products to `dtype`.
ir::Graph narrow_products(const ir::Graph& graph, DType dtype);

/// On the CPU, gives pools and depthwise convolutions the channels-last float32 data that it has vector code
/// for.
ir::Graph lay_out_windows(const ir::Graph& graph);

/// Turns convolutions into products, or sums, over windows of channels-last data.
ir::Graph lower_convolutions(const ir::Graph& graph, const Capabilities& device);

/// Makes a batch of products with one weight a single taller product.
ir::Graph flatten_products(const ir::Graph& graph);

/// Moves permutes towards the outputs, so that data stays in the order it was produced in, and the permutes
/// between convolutions cancel.
ir::Graph sink_permutes(const ir::Graph& graph);

/// Marks the products of quantised activations and weights, and dequantises their operands only after the
/// views, so that a device finds the bytes.
ir::Graph multiply_bytes(const ir::Graph& graph);

/// Reduces in two steps where a few long rows would leave most of the device idle.
ir::Graph split_reductions(const ir::Graph& graph, const Capabilities& device);

/// On a GPU, reduces first along a long outer dim, in pieces, so that the data is read as it lies. A variance
/// then takes no pass of its own.
ir::Graph split_strided_reductions(const ir::Graph& graph);

/// On a GPU, scans a few long rows in pieces.
ir::Graph split_scans(const ir::Graph& graph, const Capabilities& device);

/// Replaces work on weights alone by weights with recipes, unless the result would be much larger.
ir::Graph fold_constants(const ir::Graph& graph);

}  // namespace ingot::passes
