#include "codegen/likeness.h"

#include <algorithm>
#include <bit>

namespace ingot::codegen {
namespace {

/// Lists the numbers that make up kernels, with each buffer named by when it was first seen.
class Description {
 public:
  Description(const Context& context, std::vector<schedule::BufferId>& buffers)
      : context_(context), buffers_(buffers) {}

  void add_kernel(const schedule::Kernel& kernel) {
    add(kernel.kind, kernel.left, kernel.right, kernel.values, kernel.keep, kernel.bias, kernel.is_partial,
        std::bit_cast<int64_t>(kernel.attention.scale), kernel.attention.zero_masked_rows, kernel.combine,
        kernel.descending, kernel.body.size(), kernel.stores.size());
    for (int id = 0; id < schedule::kVariableCount; ++id) {
      const auto variable = static_cast<schedule::Variable>(id);
      add(kernel.extents[variable], context_.varies(kernel, variable), context_.granule(kernel, variable));
    }
    for (schedule::ExprId id = 0; id < kernel.body.size(); ++id) {
      const schedule::Expr& expr = kernel.body[id];
      add(expr.kind, expr.dtype, expr.op, expr.reduction, expr.operands[0], expr.operands[1],
          expr.operands[2], expr.literal.bits(), expr.extent);
      add_index(expr.index);
      if (expr.kind == schedule::Expr::Kind::Load) add_buffer(expr.buffer);
    }
    for (const schedule::Store& store : kernel.stores) {
      add(store.value, store.mask);
      add_index(store.index);
      add_buffer(store.buffer);
    }
  }

  Digest digest() const { return Digest::of(numbers_.data(), numbers_.size() * sizeof(int64_t)); }

 private:
  template <class... Numbers>
  void add(Numbers... numbers) {
    (numbers_.push_back(static_cast<int64_t>(numbers)), ...);
  }

  void add_index(const schedule::Index& index) {
    add(index.constant(), index.terms().size());
    for (const auto& [atom, factor] : index.terms()) {
      add(factor, atom->kind, atom->id, atom->divisor, atom->range.low, atom->range.high);
      add_index(atom->dividend);
    }
  }

  void add_buffer(schedule::BufferId id) {
    const auto place = std::find(buffers_.begin(), buffers_.end(), id) - buffers_.begin();
    if (place == std::ssize(buffers_)) buffers_.push_back(id);
    const schedule::Buffer& buffer = context_.plan.buffers[id];
    add(place, buffer.kind, buffer.dtype, buffer.element_count);
  }

  const Context& context_;
  std::vector<schedule::BufferId>& buffers_;
  std::vector<int64_t> numbers_;
};

}  // namespace

Likeness::Likeness(const Context& context, std::span<const schedule::Kernel* const> kernels) {
  Description description(context, buffers_);
  for (const schedule::Kernel* kernel : kernels) description.add_kernel(*kernel);
  digest_ = description.digest();
}

schedule::BufferId Likeness::counterpart(const Likeness& model, schedule::BufferId buffer) const {
  return buffers_.at(std::find(model.buffers_.begin(), model.buffers_.end(), buffer) -
                     model.buffers_.begin());
}

}  // namespace ingot::codegen
