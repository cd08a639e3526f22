#include "runtime/constants.h"

#include <algorithm>

#include "core/in_parallel.h"
#include "core/os.h"
#include "core/progress.h"
#include "ir/interpreter.h"
#include "runtime/arena.h"
#include "runtime/compiled_graph.h"

namespace ingot::runtime {
namespace {

using Weights = std::span<const std::shared_ptr<const ir::Weight>>;

constexpr std::size_t kBytesWorthThread = 256 << 10;
constexpr std::size_t kBytesWorthAllCores = 16 << 20;

std::size_t bytes_of(Weights weights) {
  std::size_t bytes = 0;
  for (const auto& weight : weights) bytes += weight->type.byte_count();
  return bytes;
}

/// Below this much work, interpreting a recipe is quicker than compiling it.
bool is_small_recipe(const ir::Graph& recipe) {
  constexpr int64_t kMaxElements = 4096;
  int64_t elements = 0;
  for (ir::NodeId id = 0; id < recipe.size() && elements <= kMaxElements; ++id) {
    const auto* constant = recipe[id].as<ir::op::Constant>();
    if (constant != nullptr && constant->weight->recipe) return false;
    elements += recipe[id].type.element_count();
  }
  return elements <= kMaxElements;
}

void compute_recipe(const ir::Graph& recipe, void* destination) {
  if (is_small_recipe(recipe)) {
    const std::vector<std::byte> bytes = std::move(ir::interpret(recipe, {}).front().bytes);
    std::copy(bytes.begin(), bytes.end(), static_cast<std::byte*>(destination));
    return;
  }
  ConstantCache ingredients(Device::cpu());
  const SizedGraph compiled(compile_graph(recipe, nullptr, ingredients, {.fold_constants = false}), {});
  const Arena arena(Device::cpu().backend(), compiled.memory.blocks);
  compiled.executable->run({.outputs = {&destination, 1}, .arena = arena.addresses()});
}

/// An identity holds only while its weight lives, so the storage keeps the weight too.
std::shared_ptr<const Storage> keeping(std::shared_ptr<const Storage> storage,
                                       std::shared_ptr<const ir::Weight> weight) {
  using Both = std::pair<std::shared_ptr<const Storage>, std::shared_ptr<const ir::Weight>>;
  const auto both = std::make_shared<Both>(std::move(storage), std::move(weight));
  return {both, both->first.get()};
}

}  // namespace

std::shared_ptr<const Storage> ConstantCache::place(const std::shared_ptr<const ir::Weight>& weight,
                                                    std::shared_ptr<const Storage>& scratch) const {
  const std::size_t size = weight->type.byte_count();
  const bool on_host = device_ == Device::cpu();
  const bool aligned = reinterpret_cast<std::uintptr_t>(weight->bytes) % size_of(weight->type.dtype) == 0;
  if (on_host && !weight->recipe && aligned) {
    return std::make_shared<const Storage>(
        Storage{device_, const_cast<std::byte*>(weight->bytes), size, weight});
  }
  if (!weight->recipe && os::MappedFile::is_owned_by(weight->owner)) {
    if (auto viewed = device_.backend().view_mapped({weight->bytes, size}, weight)) return viewed;
  }
  auto storage = keeping(device_.backend().allocate(size), weight);
  if (size == 0) return storage;
  if (!weight->recipe) {
    device_.backend().upload(storage->address, weight->bytes, size);
  } else if (on_host) {
    compute_recipe(*weight->recipe, storage->address);
  } else {
    if (!scratch || scratch->size < size) scratch = Device::cpu().backend().allocate(size);
    compute_recipe(*weight->recipe, scratch->address);
    device_.backend().upload(storage->address, scratch->address, size);
  }
  return storage;
}

Constants ConstantCache::acquire(Weights weights) {
  const std::lock_guard lock(mutex_);
  std::erase_if(placed_, [](const auto& entry) { return entry.second.expired(); });
  std::map<Digest, std::shared_ptr<const Storage>> held;
  ThreadPool& pool = ThreadPool::shared();
  // All cores work on a large weight together, and take the others one each. A recipe needs memory for that.
  constexpr std::size_t kLargestRecipeForOneCore = 16 << 20;
  const std::size_t share = std::max(kLargestRecipeForOneCore, bytes_of(weights) / 3 / pool.thread_count());
  std::vector<std::shared_ptr<const ir::Weight>> large;
  std::vector<std::shared_ptr<const ir::Weight>> small;
  for (const auto& weight : weights) {
    const auto [entry, is_new] = held.try_emplace(weight->identity, placed_[weight->identity].lock());
    if (is_new && !entry->second)
      (weight->type.byte_count() > (weight->recipe ? kLargestRecipeForOneCore : share) ? large : small)
          .push_back(weight);
  }

  Progress progress("loading weights", bytes_of(large) + bytes_of(small), Progress::Unit::Bytes);
  Constants scratches(pool.thread_count());
  const auto load = [&](const std::shared_ptr<const ir::Weight>& weight, int worker) {
    placed_.at(weight->identity) = held.at(weight->identity) = place(weight, scratches[worker]);
    progress.advance(weight->type.byte_count());
  };
  for (const auto& weight : large) load(weight, 0);
  if (bytes_of(small) >= kBytesWorthAllCores) {
    in_parallel(pool, small.size(), [&](std::size_t i, int worker) { load(small[i], worker); });
  } else {
    for (const auto& weight : small) load(weight, 0);
  }

  Constants storages;
  for (const auto& weight : weights) storages.push_back(held.at(weight->identity));
  return storages;
}

std::future<Constants> ConstantCache::start_acquiring(Weights weights) {
  const bool is_long = device_ != Device::cpu() && bytes_of(weights) >= kBytesWorthThread;
  return std::async(is_long ? std::launch::async | std::launch::deferred : std::launch::deferred,
                    [this, weights] { return acquire(weights); });
}

Tensor host_tensor(const std::shared_ptr<const ir::Weight>& weight) {
  const TensorType& type = weight->type;
  return {ConstantCache(Device::cpu()).acquire({&weight, 1}).front(), type.dtype, type.shape,
          row_major_strides(type.shape)};
}

}  // namespace ingot::runtime
