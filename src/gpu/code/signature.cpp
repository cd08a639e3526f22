#include "gpu/code/signature.h"

namespace ingot::gpu {

Signature signature_of(Op op) {
  using enum Type;
  constexpr Signature::Slot kCommon(Signature::Slot::Rule::Common);
  constexpr Signature::Slot kFree(Signature::Slot::Rule::Free);
  switch (op) {
    case Op::Literal:
    case Op::Variable: return {kFree, {}};
    case Op::Size:
    case Op::Workgroup: return {Index, {}};
    case Op::Buffer:
    case Op::View:
    case Op::Faults: return {Pointer, {}};
    case Op::UnknownZero:
    case Op::Thread:
    case Op::Warpgroup:
    case Op::Subgroup: return {Int, {}};

    case Op::Add:
    case Op::Subtract:
    case Op::Multiply:
    case Op::Divide:
    case Op::Remainder:
    case Op::BitAnd:
    case Op::BitOr:
    case Op::BitXor:
    case Op::Binary: return {kCommon, {kCommon, kCommon}};
    case Op::Negate:
    case Op::BitNot:
    case Op::Unary:
    case Op::Narrow: return {kCommon, {kCommon}};
    case Op::Element:
    case Op::ShiftLeft:
    case Op::ShiftRight:
    case Op::ShuffleXor: return {kCommon, {kCommon, Int}};
    case Op::And:
    case Op::Or: return {Bool, {Bool, Bool}};
    case Op::Not: return {Bool, {Bool}};
    case Op::Equal:
    case Op::NotEqual:
    case Op::Less:
    case Op::LessEqual:
    case Op::InRange: return {Bool, {kCommon, kCommon}};
    case Op::Select: return {kCommon, {Bool, kCommon, kCommon}};
    case Op::Truncate: return {Long, {kFree}};
    case Op::CheckedIndex: return {Long, {Pointer, Long, Long}};
    case Op::SoftmaxExp:
    case Op::PowerOfTwo:
    case Op::Reciprocal: return {Float, {Float}};
    case Op::FieldValue: return {Float, {UInt, Int, UInt, UInt, Int, Float}};

    case Op::Convert:
    case Op::Reinterpret: return {kFree, {kFree}};
    case Op::Word: return {UInt, {kFree}};
    case Op::MakeWords2: return {Words2, {UInt, UInt}};
    case Op::MakeWords4: return {Words4, {UInt, UInt, UInt, UInt}};
    case Op::JoinWords: return {Long, {UInt, UInt}};
    case Op::LowWord:
    case Op::HighWord: return {UInt, {Long}};
    case Op::PackHalves: return {UInt, {Float, Float}};
    case Op::LowHalf:
    case Op::HighHalf: return {Float, {UInt}};

    case Op::Address: return {Pointer, {Pointer, Index}};
    case Op::Load: return {kFree, {Pointer}};
    case Op::Store: return {Void, {Pointer, kFree}};
    case Op::Prefetch: return {Void, {Pointer}};
    case Op::LoadShared: return {kFree, {Words4, Int}};
    case Op::StoreShared: return {Void, {Words4, Int, Words2}};
    case Op::CopyAsync: return {Void, {Words4, Int, Pointer, Bool}};
    case Op::StoreInCluster: return {Void, {Words4, Int, Int, Words2, Int}};

    case Op::Declare:
    case Op::Assign: return {Void, {kCommon, kCommon}};
    case Op::If: return {Void, {Bool}};
    case Op::For: return {Void, {kCommon, kCommon, Bool, kCommon}};

    case Op::ClearMatrix: return {Void, {SumMatrix}};
    case Op::LoadMatrix: return {Void, {kFree, Words4, Int, Int, Int, Bool}};
    case Op::LoadMatrixByDepth: return {Void, {RightMatrix, Words4, Int, Int, Int, Bool}};
    case Op::MultiplyInParts:
    case Op::MultiplyMatrices: return {Void, {SumMatrix, LeftMatrix, RightMatrix}};
    case Op::MatrixElement: return {Float, {SumMatrix, Int}};
    case Op::SetMatrix: return {Void, {LeftMatrix, Words4}};
    case Op::ScaleRows: return {Void, {SumMatrix, Float, Float}};
    case Op::StoreMatrix: return {Void, {SumMatrix, Words4, Int, Int, Int}};
    case Op::ScaleMatrix: return {Void, {SumMatrix, SumMatrix}};
    case Op::MultiplyTiles: return {Void, {Float, Words4, Int, Int, Int, Bool}};
    case Op::MultiplyByTile: return {Void, {Float, Words4, Words4, Int, Int}};
    case Op::PinSums: return {Void, {Float}};

    case Op::InitBarrier:
    case Op::Arrive:
    case Op::ArriveExpecting:
    case Op::ArriveAfterCopies: return {Void, {Words4, Int}};
    case Op::AwaitBarrier:
    case Op::ArriveAt: return {Void, {Words4, Int, Int}};
    case Op::CopyBox: return {Void, {Words4, Int, Int, Pointer, Int}};

    case Op::ReleaseRegisters:
    case Op::ClaimRegisters:
    case Op::PublishBarriers:
    case Op::Else:
    case Op::Scope:
    case Op::End:
    case Op::Continue:
    case Op::Return:
    case Op::SyncSubgroup:
    case Op::SyncWorkgroup:
    case Op::AwaitInputs:
    case Op::CommitCopies:
    case Op::AwaitCopies:
    case Op::ArriveInCluster:
    case Op::AwaitCluster:
    case Op::PublishCopies:
    case Op::BeginProducts:
    case Op::CommitProducts:
    case Op::AwaitProducts: break;
  }
  return {Void, {}};
}

}  // namespace ingot::gpu
