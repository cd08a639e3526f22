#include "gpu/launch_groups.h"

#include <algorithm>
#include <cstddef>
#include <map>

#include "core/fail.h"
#include "core/in_parallel.h"
#include "gpu/code/needs.h"
#include "gpu/fault.h"

namespace ingot::gpu {
namespace {

using schedule::Kernel;

/// Whether the variants of one suit the other.
bool can_share_launch(const Kernel& a, const Kernel& b) {
  if (a.stage != b.stage || a.algorithm.index() != b.algorithm.index()) return false;
  if (a.is<schedule::Reduction>()) return is_same(a.extents[kColumn], b.extents[kColumn]);
  if (!a.is<schedule::Contraction>()) return a.is<schedule::Map>();
  return a.body[a.as<schedule::Contraction>().left].dtype == b.body[b.as<schedule::Contraction>().left].dtype;
}

std::vector<std::vector<const Kernel*>> kernels_by_launch(const Context& context) {
  const std::size_t most_kernels = context.target.shares_launches ? 6 : 1;
  std::vector<std::vector<const Kernel*>> lists;
  // Only the last few lists, so that a stage of thousands of kernels takes no quadratic time.
  constexpr std::ptrdiff_t kReach = 32;
  for (const Kernel& kernel : context.plan.kernels) {
    const auto has_room = [&](const std::vector<const Kernel*>& list) {
      return list.size() < most_kernels && can_share_launch(*list[0], kernel);
    };
    const auto shared =
        std::find_if(lists.end() - std::min(kReach, std::ssize(lists)), lists.end(), has_room);
    (shared != lists.end() ? *shared : lists.emplace_back()).push_back(&kernel);
  }
  return lists;
}

/// Writes the first of `kernels` on the workgroups from `first` on, and the others after it. Returns where
/// the last one's end.
Size write_kernels(const Context& context, KernelList kernels, const Variant& variant, Builder& code,
                   Size first) {
  Size end = first;
  code.reuse_shared_memory();
  const std::vector<NodeId> statements = code.capture([&] {
    const Value position = code.make(Op::Workgroup);
    Emitter emitter(context, *kernels[0], code,
                    is_same(first, 0) ? position : code.let("workgroup", position - code.size(first)));
    end += variant.write(emitter);
  });
  const auto append_own = [&] { append_awaiting_inputs(code, statements); };
  if (kernels.size() == 1) {
    append_own();
  } else {
    code.when(code.make(Op::Workgroup) < code.size(end), append_own,
              [&] { end = write_kernels(context, kernels.subspan(1), variant, code, end); });
  }
  return end;
}

/// Once a driver has begun to cut loops short, it runs each one once. So a last loop of two trips tells.
void report_loops_cut_short(Builder& code) {
  // The compiler must not know the count, or it would do without the loop.
  const Value wanted = code.let("wanted", code.make(Op::UnknownZero) + 2);
  const Value trips = code.variable("trips", 0);
  code.loop(
      0, wanted, 1, [&](Value trip) { code.assign(trips, trips * trips + trip + 1); }, Unrolling::None);
  code.when(trips != 3, [&] {
    const Value kind = code.make(Op::Address, {code.make(Op::Faults), offsetof(Fault, kind)}, 1);
    code.emit(Op::Store, {kind, code.integer(Type::UInt, static_cast<int>(Fault::Kind::LoopCutShort))}, 4);
  });
}

}  // namespace

LaunchGroups group_launches(const Context& context, bool allow_tf32) {
  LaunchGroups result;
  std::map<Digest, std::size_t> group_with;
  for (const std::vector<const Kernel*>& kernels : kernels_by_launch(context)) {
    const schedule::Likeness likeness(context.plan, kernels);
    const auto [entry, is_new] = group_with.try_emplace(likeness.digest(), result.groups.size());
    result.sites.push_back({kernels, likeness, entry->second});
    if (is_new) result.groups.push_back({.first_site = result.sites.size() - 1});
  }
  in_parallel(ThreadPool::for_compiling(), result.groups.size(), [&](std::size_t i, int /*worker*/) {
    LaunchGroup& group = result.groups[i];
    const std::vector<const Kernel*>& kernels = result.sites[group.first_site].kernels;
    group.variants = matrix_variants(context, kernels, allow_tf32);
    group.uses_matrix_units = !group.variants.empty();
    if (!group.uses_matrix_units) group.variants = portable_variants(context, *kernels[0]);
    if (group.variants.empty()) {
      fail_unsupported("no {} kernel fits this device's {} bytes of shared memory",
                       name_of(kernels[0]->algorithm), context.device().shared_memory_bytes);
    }
  });
  return result;
}

LaunchCode write_launch(const Context& context, KernelList kernels, const Variant& variant) {
  const Target& target = context.target;
  LaunchCode launch{.code = {.geometry = variant.geometry}};
  Builder code(launch.code);
  const std::vector<NodeId> statements =
      code.capture([&] { launch.workgroups = write_kernels(context, kernels, variant, code, 0); });

  launch.code.is_folded = launch.workgroups.highest() > target.max_grid_width;
  if (launch.code.is_folded)
    code.when(code.make(Op::Workgroup) >= code.size(launch.workgroups), [&] { code.emit(Op::Return); });
  code.append(statements);
  if (target.cuts_loops_short) report_loops_cut_short(code);
  return launch;
}

}  // namespace ingot::gpu
