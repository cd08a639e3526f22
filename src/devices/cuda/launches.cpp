#include "devices/cuda/launches.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "core/fail.h"
#include "core/switches.h"
#include "devices/cuda/tensor_cores.h"
#include "ir/traits.h"

namespace ingot::cuda {
namespace {

using schedule::Kernel;
using schedule::KernelKind;
using KernelList = std::vector<const Kernel*>;

constexpr std::size_t kMostKernelsPerLaunch = 6;

bool uses_tensor_cores(const Kernel& kernel, const Target& target, bool allow_tf32) {
  if (!target.has_matrix_units) return false;
  if (kernel.kind == KernelKind::Attention) {
    return is_half(kernel.body[kernel.left].dtype) && kernel.extents[schedule::kRow] > ir::kMostUntiledRows;
  }
  return kernel.kind == KernelKind::Contraction && (allow_tf32 || is_half(kernel.body[kernel.left].dtype));
}

/// Whether the variants of one suit the other.
bool can_share_launch(const Kernel& a, const Kernel& b) {
  if (a.stage != b.stage || a.kind != b.kind) return false;
  switch (a.kind) {
    case KernelKind::Map: return true;
    case KernelKind::Reduce: return a.extents[schedule::kColumn] == b.extents[schedule::kColumn];
    case KernelKind::Contraction: return a.body[a.left].dtype == b.body[b.left].dtype;
    default: return false;
  }
}

std::string parameter_list(const codegen::Source& source, std::size_t number_count) {
  std::string list;
  for (std::size_t i = 0; i < source.buffers.size(); ++i) list += fmt::format("pointer p{}, ", i);
  list += "pointer errors";
  for (std::size_t i = 0; i < number_count; ++i)
    list += fmt::format(", {} n{}", source.wide_indices ? "i64" : "int", i);
  return list;
}

/// Writes one kernel of a launch, on the blocks from `text.blocks` on. All of them use shared memory from its
/// start.
void write_part(const codegen::Context& context, const Kernel& kernel, const codegen::Variant& variant,
                bool is_last, codegen::Source& source, KernelText& text) {
  const std::string before = std::exchange(source.text, {});
  source.shared_arrays.clear();
  codegen::Emitter emitter(context, kernel, source);
  const int64_t first_block = text.blocks;
  text.blocks += variant.write(emitter);
  const std::string statements = std::exchange(source.text, before);

  source.open(is_last ? "" : fmt::format("if (blockIdx.x < {})", source.number(text.blocks)));
  source.line("const index_t block = blockIdx.x - {};", source.number(first_block));
  int64_t bytes = 0;
  for (const codegen::SharedArray& array : source.shared_arrays) {
    source.line("{0}* const {1} = reinterpret_cast<{0}*>(shared_memory + {2});", array.type, array.name,
                bytes);
    bytes += round_up(array.bytes, 16);
  }
  text.shared_bytes = std::max(text.shared_bytes, static_cast<int>(bytes));
  source.text += statements;
  source.close(is_last ? "" : " else");
}

/// The kernels of each launch.
std::vector<KernelList> kernels_by_launch(const schedule::Plan& plan) {
  const std::size_t most_kernels = is_disabled("shared_launches") ? 1 : kMostKernelsPerLaunch;
  std::vector<KernelList> lists;
  // Only the last few lists, so that a stage of thousands of kernels takes no quadratic time.
  constexpr std::ptrdiff_t kReach = 32;
  for (const Kernel& kernel : plan.kernels) {
    const auto has_room = [&](const KernelList& list) {
      return list.size() < most_kernels && can_share_launch(*list[0], kernel);
    };
    const auto shared =
        std::find_if(lists.end() - std::min(kReach, std::ssize(lists)), lists.end(), has_room);
    (shared != lists.end() ? *shared : lists.emplace_back()).push_back(&kernel);
  }
  return lists;
}

std::vector<codegen::Variant> launch_variants(const codegen::Context& context, const KernelList& kernels,
                                              const Target& target, bool allow_tf32) {
  const Kernel& first = *kernels[0];
  if (!uses_tensor_cores(first, target, allow_tf32)) return codegen::portable_variants(context, first);
  return first.kind == KernelKind::Attention ? tiled_attention_variants(context, first)
                                             : matrix_product_variants(context, target, kernels);
}

}  // namespace

std::vector<Launch> group_launches(const codegen::Context& context, const Target& target, bool allow_tf32) {
  std::vector<Launch> launches;
  std::map<Digest, std::size_t> models;
  for (const KernelList& kernels : kernels_by_launch(context.plan)) {
    const codegen::Likeness likeness(context, kernels);
    const auto [model, is_new] = models.try_emplace(likeness.digest(), launches.size());
    launches.push_back(
        {kernels, likeness, model->second,
         is_new ? launch_variants(context, kernels, target, allow_tf32) : launches[model->second].variants});
  }
  return launches;
}

std::vector<schedule::Buffer> buffers_for(const schedule::Plan& plan, std::span<const Launch> launches,
                                          std::size_t launch, const KernelText& text) {
  const Launch& own = launches[launch];
  std::vector<schedule::Buffer> buffers;
  buffers.reserve(text.buffers.size());
  for (const schedule::BufferId buffer : text.buffers)
    buffers.push_back(plan.buffers[own.likeness.counterpart(launches[own.model].likeness, buffer)]);
  return buffers;
}

KernelText write_launch(const codegen::Context& context, const Launch& launch,
                        const codegen::Variant& variant, codegen::Specializer* specializer, int site) {
  codegen::Source source;
  KernelText text{.threads = variant.threads};
  for (const Kernel* kernel : launch.kernels)
    write_part(context, *kernel, variant, kernel == launch.kernels.back(), source, text);
  if (text.blocks > std::numeric_limits<int>::max())
    fail_unsupported("a kernel needs {} blocks, more than CUDA can launch", text.blocks);

  codegen::Specialized statements =
      specializer != nullptr ? specializer->specialize(source, site) : codegen::specialize(source);
  const std::string attributes =
      fmt::format("__launch_bounds__({}, {}){}", variant.threads, variant.residents,
                  variant.cluster > 1 ? fmt::format(" __cluster_dims__({}, 1, 1)", variant.cluster) : "");
  const std::string function = fmt::format(
      "({}) {{\n  using index_t = {};\n  const int thread = threadIdx.x;\n  __builtin_assume(thread >= 0 && "
      "thread < {});\n"
      "  let_next_kernel_start();\n{}}}\n",
      parameter_list(source, statements.arguments.size()), source.wide_indices ? "i64" : "int",
      variant.threads, statements.text);
  text.digest = Digest::of(attributes + function);
  text.definition = fmt::format("// {}\nextern \"C\" __global__ void {} {}{}", variant.name, attributes,
                                text.function_name(), function);
  text.buffers = std::move(source.buffers);
  text.numbers = std::move(statements.arguments);
  return text;
}

std::string kernel_prelude(const Target& target) {
  std::string prelude =
#include "dialect.cuh.inc"
      ;
  prelude += codegen::common_prelude();
  if (target.has_matrix_units) {
    prelude +=
#include "matrix.cuh.inc"
        ;
    prelude +=
#include "attention.cuh.inc"
        ;
  }
  return prelude;
}

}  // namespace ingot::cuda
