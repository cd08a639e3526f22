#pragma once

#include <functional>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "core/capabilities.h"
#include "core/sizes/trace.h"
#include "ops/lower.h"

// Which sizes of a call become symbols, and over which range.
namespace ingot::runtime {

/// The range of one plan around `value`, within `limits`. The ranges end at 0, 1, 4, 32, 128, 512, 2,048 and
/// each power of two from there on.
SymbolRange range_around(int64_t value, SymbolRange limits);

/// A number that the device has given in this call.
struct Answer {
  ops::Question question;
  /// As Scalar::bits.
  int64_t bits;
  bool operator==(const Answer&) const = default;
};

/// Where a call has the value of a symbol: `scale * symbol + offset` is a dim of an input, or else it is the
/// answer to `question`.
struct SymbolSource {
  int input = -1;
  int dim = 0;
  int64_t scale = 1;
  int64_t offset = 0;
  ops::Question question;
};

/// The sizes of one call, as symbols.
class CallSymbols {
 public:
  /// The symbols that are `pinned` become constants.
  CallSymbols(const ops::Function& function, std::span<const TensorType> inputs, std::set<int> pinned);

  Size add_answer(const Answer& answer, DType dtype);
  /// With those that the trace has pinned since.
  std::set<int> pinned() const;

  const std::shared_ptr<SizeTrace>& trace() const { return trace_; }
  const std::vector<ValueType>& inputs() const { return inputs_; }
  const std::vector<SymbolSource>& sources() const { return sources_; }

 private:
  Size add(const SymbolSource& source, int64_t value, SymbolRange limits);
  void declare(const ops::Function& function);
  void assume(const ops::Function& function);

  std::set<int> pinned_;
  std::shared_ptr<SizeTrace> trace_ = std::make_shared<SizeTrace>();
  std::vector<ValueType> inputs_;
  std::vector<SymbolSource> sources_;
};

struct LoweredCall {
  CallSymbols symbols;
  ir::Graph graph;
};

/// Gives Answer::bits for the one output of a graph whose sizes are from `symbols`.
using Prober = std::function<int64_t(const CallSymbols& symbols, ir::Graph graph, ops::Question question)>;

/// Lowers `function` for the range around these inputs. Where that pins a symbol, it starts again with a
/// constant in its place, which makes better kernels; so `prober` may be asked a question twice. `on_start`
/// precedes each attempt.
LoweredCall lower_for_range(const ops::Function& function, std::span<const TensorType> inputs,
                            const Capabilities& device, const Prober& prober, ops::LowerOptions options,
                            const std::function<void()>& on_start = {});

}  // namespace ingot::runtime
