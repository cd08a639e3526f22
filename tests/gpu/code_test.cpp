// The statement IR, and what is derived from it.
#include <gmock/gmock.h>

#include "core/hasher.h"
#include "devices/cuda/printer.h"
#include "gpu/code/needs.h"
#include "gpu/code/scalars.h"
#include "ingot/error.h"

namespace ingot::gpu {
namespace {

using BufferKind = schedule::Buffer::Kind;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Statements : public ::testing::Test {
 protected:
  Value address_in(BufferKind kind) {
    return code.make(Op::Address, {code.buffer({static_cast<int>(kind), kind}), code.thread()}, 4);
  }
  Value load(BufferKind kind) {
    return code.let("x", code.make(Op::Load, {address_in(kind)}, 4, Type::UInt));
  }
  void store(BufferKind kind, Value word) { code.emit(Op::Store, {address_in(kind), word}, 4); }
  std::vector<Op> ops_with_the_wait(const Builder::Block& body) {
    result.statements.clear();
    append_awaiting_inputs(code, code.capture(body));
    std::vector<Op> ops;
    for (const NodeId statement : result.statements) ops.push_back(result[statement].op);
    return ops;
  }

  Code result;
  Builder code{result};
};

TEST_F(Statements, RefuseOperandsOfTheWrongType) {
  const Value real = code.real(1);
  EXPECT_THROW(real + code.thread(), Error);
  EXPECT_THROW(code.select(real, 1, 2), Error);
  EXPECT_THROW(code.assign(code.variable("n", 0), real), Error);
  EXPECT_THROW(code.emit(Op::ClearMatrix, {code.registers("a", Type::LeftMatrix)}), Error);
  EXPECT_THROW(code.emit(Op::Add, {real, real}), Error);
}

TEST_F(Statements, GiveNumbersTheTypeOfTheirPlace) {
  EXPECT_EQ((code.real(1) * 2).type(), Type::Float);
  EXPECT_EQ((code.thread() + 1).type(), Type::Int);
  EXPECT_EQ((code.thread() + code.size(1)).type(), Type::Index);
  EXPECT_EQ((code.thread() * 0).known(), 0);
  // Neither is a constant: the one may be infinite, and the other another in the next plan.
  EXPECT_EQ((code.variable("x", code.real(1)) * 0).known(), std::nullopt);
  EXPECT_EQ((code.size(4) * 2).known(), std::nullopt);
}

TEST_F(Statements, NeedOnlyWhatTheyUse) {
  code.real(1, Type::Double);  // made, but in no statement
  store(BufferKind::Output, load(BufferKind::Input));
  Needs needs = needs_of(result);
  EXPECT_FALSE(needs.float64 || needs.subgroups || needs.matrices || needs.coherent_memory || needs.faults);

  code.let("wide", code.convert(Type::Double, code.make(Op::ShuffleXor, {code.thread(), 1})));
  load(BufferKind::Output);
  code.shared_array("a", Type::Float, 5);
  code.shared_array("b", Type::Words4, 2);
  code.reuse_shared_memory();
  code.shared_array("c", Type::Long, 3);
  needs = needs_of(result);
  EXPECT_TRUE(needs.float64 && needs.subgroups && needs.coherent_memory);
  EXPECT_EQ(needs.shared_bytes, 32 + 32);
}

TEST_F(Statements, WaitForThePreviousKernelAsLateAsTheyCan) {
  const auto weights_then = [&](BufferKind kind) {
    return ops_with_the_wait([&] {
      load(BufferKind::Constant);
      code.emit(Op::Prefetch, {address_in(BufferKind::State)});
      store(BufferKind::Output, load(kind));
    });
  };
  EXPECT_THAT(weights_then(BufferKind::Temporary),
              ElementsAre(Op::Declare, Op::Prefetch, Op::AwaitInputs, Op::Declare, Op::Store));
  EXPECT_THAT(weights_then(BufferKind::Input),
              ElementsAre(Op::Declare, Op::Prefetch, Op::Declare, Op::AwaitInputs, Op::Store));
  // Every thread must wait, so never inside a block.
  EXPECT_THAT(ops_with_the_wait([&] {
                code.when(
                    code.thread() == 0, [&] { load(BufferKind::Constant); },
                    [&] { load(BufferKind::State); });
              }),
              ElementsAre(Op::AwaitInputs, Op::If, Op::Declare, Op::Else, Op::Declare, Op::End));
}

TEST_F(Statements, PrintWithTheirGrouping) {
  const Value x = code.let("x", code.real(1.5));
  code.let("y", (x - (x - x)) * (x + x * x) / code.make(Op::Negate, {code.make(Op::Negate, {x})}));
  EXPECT_THAT(cuda::print_kernel(result, needs_of(result)),
              HasSubstr("const float y_1 = ((x_0 - (x_0 - x_0)) * (x_0 + x_0 * x_0)) / (-(-x_0));"));
}

TEST(Digests, FollowEveryFieldOfAKernelKind) {
  const auto digest_of = [](const schedule::Algorithm& algorithm) {
    return Hasher().add(algorithm).digest();
  };
  const std::vector<schedule::Algorithm> all{schedule::Map{},
                                             schedule::Reduction{},
                                             schedule::Attention{},
                                             schedule::Attention{.bias = 1},
                                             schedule::Attention{.options = {.scale = 2}},
                                             schedule::Attention{.options = {.zero_masked_rows = true}},
                                             schedule::Attention{.is_partial = true},
                                             schedule::Sort{},
                                             schedule::Sort{.descending = true},
                                             schedule::Sort{.digit = schedule::OrderBits{0, 8, false}},
                                             schedule::Sort{.digit = schedule::OrderBits{8, 8, false}},
                                             schedule::Scan{},
                                             schedule::Scan{.combine = ir::ReduceOp::Product}};
  for (std::size_t i = 0; i < all.size(); ++i) {
    for (std::size_t j = 0; j < all.size(); ++j) {
      EXPECT_EQ(digest_of(all[i]) == digest_of(all[j]), i == j) << i << " and " << j;
      EXPECT_EQ(all[i] == all[j], i == j) << i << " and " << j;
    }
  }
}

}  // namespace
}  // namespace ingot::gpu
