#include "runtime/prepare.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/cancellation.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/memory_limit.h"
#include "core/progress.h"
#include "ops/sizes.h"
#include "runtime/queue.h"
#include "runtime/region_runner.h"
#include "runtime/signature.h"

namespace ingot::runtime {
namespace {

/// One value or range for each of a method's sizes.
using Point = std::vector<int64_t>;
using Box = std::vector<SymbolRange>;

/// The sizes that a function's inputs can vary in: its symbols or, without any, each distinct bound of a dim.
class InputSpace {
 public:
  explicit InputSpace(const formats::Routine& routine)
      : sizes_(routine.function.sizes), specs_(input_specs(routine)) {
    for (const ops::Symbol& symbol : sizes_.symbols) {
      const Shape& bounds = specs_[symbol.input].shape;
      // The value of a number stays on the device, so any will do.
      const int64_t highest = symbol.dim < std::ssize(bounds)
                                  ? (bounds[symbol.dim] - symbol.offset) / symbol.scale
                                  : std::max<int64_t>(symbol.min, 1);
      axes_.push_back(ranges_within({std::max<int64_t>(symbol.min, 1), std::min(symbol.max, highest)}));
    }
    for (const TensorSpec& spec : specs_) {
      if (sizes_.inputs.empty() && spec.dynamic) bounds_.insert(spec.shape.begin(), spec.shape.end());
    }
    for (const int64_t bound : bounds_) {
      axes_.push_back(ranges_within({1, bound - 1}));
      axes_.back().push_back({bound, bound});
    }
  }

  std::vector<Box> boxes() const {
    std::vector<Box> boxes(1);
    for (const std::vector<SymbolRange>& axis : axes_) {
      if (boxes.size() * axis.size() > limits::kPreparedRanges) {
        fail_unsupported(
            "its shapes fall into more than {} ranges; export it with fewer dynamic dims or narrower bounds",
            limits::kPreparedRanges);
      }
      for (const Box& box : std::exchange(boxes, {})) {
        for (const SymbolRange range : axis) boxes.emplace_back(box).push_back(range);
      }
    }
    return boxes;
  }

  /// Zeros of these sizes, or nothing if the export rules those out.
  std::optional<std::vector<Tensor>> inputs_at(const Point& point, Device device) const {
    std::vector<Tensor> inputs;
    MemoryBill bill(device.backend().capabilities());
    for (std::size_t i = 0; i < specs_.size(); ++i) {
      Shape shape = specs_[i].shape;
      for (std::size_t dim = 0; dim < shape.size() && specs_[i].dynamic; ++dim) {
        const double extent = extent_at(point, i, dim);
        if (!(extent >= 0 && extent <= static_cast<double>(shape[dim]))) return std::nullopt;
        shape[dim] = static_cast<int64_t>(extent);
      }
      bill.add(TensorType{specs_[i].dtype, shape}.byte_count());
      const Tensor& input = inputs.emplace_back(
          Tensor::empty(specs_[i].dtype, shape, specs_[i].is_number ? Device::cpu() : device));
      if (input.byte_count() > 0) input.device().backend().fill_zero(input.data(), input.byte_count());
      const bool has_expression = !sizes_.inputs.empty() && !sizes_.inputs[i].dims.empty();
      if (specs_[i].is_number)
        Scalar(specs_[i].fixed_value.value_or(has_expression ? extent_at(point, i, 0) : 0))
            .store(input.dtype(), input.data());
    }
    try {
      check_inputs(specs_, sizes_, inputs);
    } catch (const Error&) {
      return std::nullopt;
    }
    return inputs;
  }

 private:
  class PointValues final : public ops::SymbolValues {
   public:
    PointValues(const ops::DeclaredSizes& sizes, const Point& point) : sizes_(sizes), point_(point) {}
    double value_of(const ops::Symbol& symbol) const override {
      return static_cast<double>(point_[&symbol - sizes_.symbols.data()]);
    }

   private:
    const ops::DeclaredSizes& sizes_;
    const Point& point_;
  };

  static std::vector<SymbolRange> ranges_within(SymbolRange limits) {
    std::vector<SymbolRange> ranges;
    for (int64_t value = limits.lowest; value <= std::min(limits.highest, kMaxElements);
         value = ranges.back().highest + 1)
      ranges.push_back(range_around(value, limits));
    return ranges;
  }

  double extent_at(const Point& point, std::size_t input, std::size_t dim) const {
    if (!sizes_.inputs.empty())
      return evaluate(sizes_.inputs[input].dims[dim], sizes_, PointValues(sizes_, point));
    return static_cast<double>(point[std::distance(bounds_.begin(), bounds_.find(specs_[input].shape[dim]))]);
  }

  const ops::DeclaredSizes& sizes_;
  std::vector<TensorSpec> specs_;
  std::set<int64_t> bounds_;
  std::vector<std::vector<SymbolRange>> axes_;
};

/// The allowed inputs nearest to the top or the bottom of a box. An export may allow only multiples of a
/// number.
std::optional<std::vector<Tensor>> inputs_near_corner(const InputSpace& space, const Box& box, bool is_top,
                                                      Device device) {
  constexpr int64_t kMostSteps = 64;
  Point previous;
  for (int64_t step = 0; step < kMostSteps; ++step) {
    Point point;
    for (const SymbolRange range : box)
      point.push_back(
          std::clamp(is_top ? range.highest - step : range.lowest + step, range.lowest, range.highest));
    if (step > 0 && point == previous) break;
    if (auto inputs = space.inputs_at(point, device)) return inputs;
    previous = std::move(point);
  }
  return std::nullopt;
}

/// Runs no more than it takes to find the plans.
void rehearse(const std::shared_ptr<Planner>& planner, std::span<const Tensor> inputs) {
  Workspace workspace{{planner->routine().function, planner->device(), std::make_shared<SharedState>()}};
  const Launcher skip = [](const auto&...) {};
  std::vector<Tensor> outputs;
  try {
    Runner(planner, workspace).call(inputs, outputs, nullptr, skip);
  } catch (const ops::NeedsRegions&) {
    // Enough for a loop over any dim, whose rows decide the shapes after it.
    int64_t trips = 64;
    for (const Tensor& input : inputs) {
      for (const int64_t extent : input.shape()) trips = std::max(trips, 4 * extent);
    }
    RegionRunner regions(*planner, workspace, trips, /*is_rehearsal=*/true);
    regions.runners().back().call(regions.run_up_to_last(inputs, nullptr, launch_plainly), outputs, nullptr,
                                  skip);
  }
}

void prepare_boxes(const std::shared_ptr<Planner>& planner, const std::string& context) {
  const InputSpace space(planner->routine());
  const std::vector<Box> boxes = space.boxes();
  Progress progress("preparing", boxes.size());
  std::optional<Error> first_error;
  std::size_t failed_boxes = 0;
  for (const Box& box : boxes) {
    bool has_failed = false;
    // A guard may part the two ends of a range.
    for (const bool is_top : {true, false}) {
      stop_if_cancelled();
      try {
        if (const auto inputs = inputs_near_corner(space, box, is_top, planner->device()))
          rehearse(planner, *inputs);
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::Cancelled || error.kind() == ErrorKind::Device) throw;
        if (!first_error) first_error = error;
        has_failed = true;
      }
    }
    failed_boxes += has_failed ? 1 : 0;
    progress.advance();
  }
  if (!first_error) return;
  if (planner->plan_count() == 0) throw Error(*first_error);
  notice(fmt::format("{}: {} of its {} ranges of shapes are not wholly prepared, the first because {}",
                     context, failed_boxes, boxes.size(), first_error->what()));
}

}  // namespace

void prepare(const std::shared_ptr<Planner>& planner, const std::string& context) {
  Queue::finish(planner->device());
  planner->set_preparing(true);
  try {
    prepare_boxes(planner, context);
  } catch (...) {
    planner->set_preparing(false);
    throw;
  }
  planner->set_preparing(false);
}

}  // namespace ingot::runtime
