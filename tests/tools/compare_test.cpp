#include "tools/compare.h"

#include <cmath>

#include "chain.h"
#include "core/backend.h"
#include "ingot/error.h"
#include "schedule/plan.h"
#include "support/corpus.h"

namespace ingot::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Cause = tools::Departure::Cause;

/// The CPU, except that it computes `wrong` in place of tanh in the kernels that `is_affected` picks.
class FaultyDevice final : public Backend {
 public:
  ir::ElementOp wrong = ir::ElementOp::Sin;
  std::function<bool(const schedule::Plan&, const schedule::Kernel&)> is_affected = [](auto&, auto&) {
    return true;
  };
  int compilations = 0;

  const std::string& name() const override { return name_; }
  const std::string& description() const override { return name_; }
  const Capabilities& capabilities() const override { return cpu_.capabilities(); }
  std::shared_ptr<const Storage> allocate(std::size_t size) override { return cpu_.allocate(size); }
  void upload(void* to, const void* from, std::size_t size) override { cpu_.upload(to, from, size); }
  void download(void* to, const void* from, std::size_t size) override { cpu_.download(to, from, size); }
  void copy(void* to, const void* from, std::size_t size) override { cpu_.copy(to, from, size); }
  void fill_zero(void* to, std::size_t size) override { cpu_.fill_zero(to, size); }
  MemoryUse memory_use() const override { return {}; }
  void empty_cache() override {}

  std::shared_ptr<const CompiledPlan> compile(const schedule::Plan& plan, const PendingConstants& constants,
                                              const CompileOptions& options) override {
    ++compilations;
    schedule::Plan faulty = plan;
    for (schedule::Kernel& kernel : faulty.kernels) {
      for (schedule::ExprId id = 0; id < kernel.body.size() && is_affected(plan, kernel); ++id) {
        auto& expr = const_cast<schedule::Expr&>(kernel.body[id]);
        if (expr.kind == schedule::Expr::Kind::Apply && expr.op == ir::ElementOp::Tanh) expr.op = wrong;
      }
    }
    return cpu_.compile(faulty, constants, options);
  }

 private:
  std::string name_ = "faulty";
  Backend& cpu_ = Device::cpu().backend();
};

class Compare : public Chain {
 protected:
  tools::Comparison on_cpu() { return tools::compare(routine, inputs, {}); }
  tools::Comparison on_faulty() { return tools::compare(routine, inputs, {.device = Device(faulty)}); }

  FaultyDevice faulty;
};

TEST_F(Compare, FindsTheWrongOperatorWhereverItIs) {
  constexpr int kLength = 33;
  for (const int place : {0, 1, 16, kLength - 2, kLength - 1}) {
    routine.function.body.clear();
    ops::VariableId x = input;
    for (int i = 0; i < kLength; ++i)
      x = call(i == place ? "tanh" : i % 2 == 0 ? "sin" : "asinh", {x}, "layer");
    faulty.wrong = ir::ElementOp::Exp;
    faulty.compilations = 0;
    const tools::Comparison comparison = on_faulty();
    ASSERT_TRUE(comparison.departure);
    EXPECT_EQ(comparison.departure->culprit, "#" + std::to_string(place) + " aten::tanh (layer)");
    EXPECT_EQ(comparison.departure->cause, Cause::Operator);
    EXPECT_FALSE(comparison.departure->makes_nan);
    EXPECT_LE(faulty.compilations, 8);
    EXPECT_FALSE(on_cpu().found_fault());
  }
}

TEST_F(Compare, FindsAWrongOperatorOnASideBranch) {
  const ops::VariableId side = call("tanh", {input}, "side");
  ops::VariableId x = input;
  for (int i = 0; i < 10; ++i) x = call("cos", {x});
  call("mul.Tensor", {x, side});
  EXPECT_EQ(on_faulty().departure.value().culprit, "#0 aten::tanh (side)");
}

TEST_F(Compare, KeepsTheFusionThatIsWrong) {
  call("cos", {call("tanh", {call("exp", {input})})});
  faulty.is_affected = [](auto&, const schedule::Kernel& kernel) { return kernel.origins.size() > 1; };
  const tools::Comparison comparison = on_faulty();
  EXPECT_EQ(comparison.departure.value().culprit, "#1 aten::tanh");
  EXPECT_EQ(comparison.departure->cause, Cause::Context);
  EXPECT_THAT(tools::report(comparison, Device(faulty)), HasSubstr("INGOT_DISABLE=fusion"));
}

TEST_F(Compare, SaysWhenIndicesRepeat) {
  faulty.is_affected = [](auto&, const schedule::Kernel& kernel) { return kernel.origins.size() > 1; };
  for (const int64_t rows : {4, 2}) {
    ir::Array places = ir::Array::zeros({DType::Int64, {4, 8}});
    for (int64_t i = 0; i < places.type.element_count(); ++i) places.set(i, i / 8 % rows);
    routine.function.body.clear();
    call("scatter.src",
         {input, add_tensor({.type = places.type, .weight = ir::Weight::own(places.type, places.bytes)}),
          call("tanh", {input})});
    std::vector<ops::Argument>& arguments = routine.function.body.back().arguments;
    arguments.insert(arguments.begin() + 1, {int64_t{0}});
    EXPECT_EQ(on_faulty().departure.value().cause, rows == 4 ? Cause::Context : Cause::RepeatedIndices);
  }
}

TEST_F(Compare, ChecksTheStatesToo) {
  const ops::VariableId state = add_weight("cache", 0.5);
  routine.function.states = {state};
  const ops::VariableId next = call("tanh", {call("mul.Tensor", {state, input})});
  routine.function.body.push_back(formats::make_call("ingot::assign", {{next}}, {state}));
  call("cos", {input});
  EXPECT_EQ(on_faulty().departure.value().culprit, "#1 aten::tanh");

  faulty.is_affected = [](const schedule::Plan& plan, auto&) { return !plan.states.empty(); };
  const tools::Departure only_whole = on_faulty().departure.value();
  EXPECT_EQ(only_whole.culprit, "#1 aten::tanh");
  EXPECT_EQ(only_whole.cause, Cause::Whole);
}

TEST_F(Compare, SaysWhenTheDeviceMakesANan) {
  call("cos", {call("tanh", {input})});
  faulty.wrong = ir::ElementOp::Log;
  const tools::Comparison comparison = on_faulty();
  EXPECT_THAT(tools::report(comparison, Device(faulty)), HasSubstr("with a NaN, at #0 aten::tanh"));
  EXPECT_FALSE(comparison.nan);
}

TEST_F(Compare, PrefersTheNanThatReachesAResult) {
  const ops::VariableId masked = call("fmax", {call("sqrt", {input}), input});
  const tools::Comparison harmless = on_cpu();
  EXPECT_EQ(harmless.nan.value().culprit, "#0 aten::sqrt");
  EXPECT_FALSE(harmless.found_fault());

  call("cos", {call("log", {masked}, "head")});
  const tools::Comparison harmful = on_cpu();
  EXPECT_EQ(harmful.nan.value().culprit, "#2 aten::log (head)");
  EXPECT_TRUE(harmful.found_fault());
  EXPECT_FALSE(harmful.departure);
}

TEST_F(Compare, FollowsANanBackToAnOverflow) {
  const ops::VariableId huge = call("exp", {call("mul.Tensor", {input, add_weight("scale", 1000)})}, "gate");
  call("div.Tensor", {call("neg", {huge}), huge});
  EXPECT_THAT(tools::report(on_cpu(), Device::cpu()), AllOf(HasSubstr("made by #3 aten::div.Tensor"),
                                                            HasSubstr("infinity from #1 aten::exp (gate)")));
}

TEST_F(Compare, NamesTheWeightOrInputThatHoldsANan) {
  call("mul.Tensor", {call("cos", {input}), add_weight("norm.weight\033[2J", NAN)});
  EXPECT_THAT(tools::report(on_cpu(), Device::cpu()),
              HasSubstr("comes from the weight norm.weight\\x1b[2J, through #1 aten::mul"));
  EXPECT_TRUE(on_cpu().found_fault());

  call("sin", {input});
  *static_cast<float*>(inputs[0].data()) = NAN;
  EXPECT_EQ(on_cpu().nan.value().source, "input 0");
  EXPECT_FALSE(on_cpu().found_fault());
}

TEST_F(Compare, BlamesRoundingOnTheProduct) {
  call("mm", {call("sin", {input}), add_weight("fc.weight", 0.1, {8, 8})}, "fc");
  tools::CompareOptions options{.precision = Precision::BFloat16};
  EXPECT_FALSE(tools::compare(routine, inputs, options).departure);
  options.relative = options.absolute = 1e-5;
  EXPECT_EQ(tools::compare(routine, inputs, options).departure.value().culprit, "#1 aten::mm (fc)");
}

TEST_F(Compare, RefusesWhatTheInterpreterCannotHold) {
  const Shape huge{int64_t{1} << 40, 4, 8};
  const ops::VariableId view = add_tensor({.type = {DType::Float32, huge}});
  routine.function.body = {
      formats::make_call("aten::expand_copy", {{input}, formats::list_argument(huge), {false}}, {view})};
  routine.function.outputs = {{view}};
  EXPECT_THAT([&] { on_cpu(); },
              ::testing::ThrowsMessage<Error>(HasSubstr("the interpreter would need more")));
}

TEST_F(Compare, AgreesOnRealPrograms) {
  for (const char* name : {"mps/llama_kv_cache_fp16", "mps/many_delegates", "ingot/v1", "plain/cond_true",
                           "plain/dynamic_shapes", "plain/mutable_buffer_initialised", "current/loops",
                           "current/shape_from_data", "current/number_inputs"}) {
    const ProgramCase test = frozen_case(name);
    const tools::Comparison comparison = tools::compare(test.read(), test.inputs(), {});
    EXPECT_FALSE(comparison.found_fault()) << name << ": " << tools::report(comparison, Device::cpu());
  }
}

}  // namespace
}  // namespace ingot::testing
