#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "schedule/plan.h"

// The statement IR: a GPU kernel as typed data. Writers make it with a Builder, and a Printer turns it into
// the source text of one dialect.
namespace ingot::gpu {

enum class Type : std::uint8_t {
  Void,  // of a statement
  Bool,
  Int,
  UInt,
  Long,
  Index,  // an Int, or a Long in a kernel with wide indices
  Float,
  Double,
  Pointer,
  Words2,  // 8 bytes that nothing looks into
  Words4,  // 16 of them: a chunk
  // What the lanes of a subgroup hold together, in the shapes of MatrixUnits.
  LeftMatrix,
  RightMatrix,
  SumMatrix,
};

/// Each comment gives the operands, and after a semicolon the immediate.
enum class Op : std::uint8_t {
  Literal,      // ; the bits, of a double for both floats
  Size,         // ; the slot in Code::sizes
  Variable,     // ; the slot in Code::variables
  Buffer,       // ; the slot in Code::buffers
  Faults,       // the address of the call's Fault
  Thread,       // the position in the workgroup; a subgroup's lanes are consecutive threads
  Subgroup,     // the position of the thread's subgroup
  Workgroup,    // the position in the grid
  Element,      // array, index
  UnknownZero,  // an Int that the device's compiler cannot see through

  // The machine's arithmetic. Integers must not overflow, and a dividend must not be negative.
  Add,
  Subtract,
  Multiply,
  Divide,
  Remainder,
  Negate,
  BitAnd,
  BitOr,
  BitXor,
  BitNot,
  ShiftLeft,
  ShiftRight,
  And,
  Or,
  Not,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  InRange,  // value, extent: whether 0 <= value < extent
  Select,   // condition, if true, if false; only one of the two is evaluated

  // Arithmetic with PyTorch's meaning.
  Unary,         // x; an ir::ElementOp
  Binary,        // a, b; an ir::ElementOp
  Narrow,        // x; the DType that it is rounded or wrapped to
  Truncate,      // a float, to a Long; the lowest one if it has none
  CheckedIndex,  // Faults, index, extent: the index, or 0 and a fault
  // Arithmetic that trades its last bits for speed.
  SoftmaxExp,  // x
  Reciprocal,  // x
  FieldValue,  // word, shift, mask, flip, offset, zero: a schedule::Steps within the word's low 16 bits

  // Bits.
  Convert,      // x, to the node's type by value
  Reinterpret,  // x, to the node's type by bits
  Word,         // words; which of them
  MakeWords2,   // two words
  MakeWords4,   // four words
  JoinWords,    // low, high: a Long
  LowWord,      // a Long
  HighWord,     // a Long
  PackHalves,   // low, high; the DType
  LowHalf,      // word; the DType
  HighHalf,     // word; the DType

  // Memory. Shared arrays that hold tiles are of chunks, so that operands and results can take turns in one.
  Address,      // Buffer, index; the bytes of an element
  Load,         // address; the bytes
  Store,        // address, words; the bytes
  Prefetch,     // address
  LoadShared,   // array of chunks, index in words; the bytes, 4 or 8
  StoreShared,  // array of chunks, index in words, Words2

  // Control. If, Else, For and Scope open a block, and Else and End close one.
  Declare,  // variable, first value if any
  Assign,   // variable or element, value
  If,       // condition
  Else,
  For,  // counter, first value, condition, next value; an Unrolling
  Scope,
  End,
  Continue,
  Return,

  // Between threads, and between kernels.
  ShuffleXor,     // value, mask: the value of the subgroup's lane at this distance
  SyncSubgroup,   // orders shared memory
  SyncWorkgroup,  // orders shared and buffer memory
  AwaitInputs,    // waits for the previous kernel; see append_awaiting_inputs

  // With Target::has_async_copies.
  CopyAsync,     // array of chunks, index in words, address, mask; the bytes. Zeros where the mask is false
  CommitCopies,  // ends a group of copies
  AwaitCopies,   // ; how many groups may stay in flight

  // With Target::largest_cluster above 1.
  ArriveInCluster,
  AwaitCluster,    // until all its workgroups have arrived
  StoreInCluster,  // array of chunks, index in words, further words, Words2, the workgroup that owns it

  // With Target::matrices. A tile is given as: array of chunks, its first row's index, chunk, pitch.
  ClearMatrix,        // sums
  LoadMatrix,         // matrix, tile, is swizzled; the DType. The tile's rows run along the depth
  LoadMatrixByDepth,  // right matrix, tile, is swizzled; the DType. The tile has a row for each depth.
                      // Float32 is not swizzled or rounded, and its even depths come before its odd ones
  MultiplyMatrices,   // sums, left, right; the DType
  MultiplyInParts,    // sums, left, right: float32, loaded as it lies, with float32's accuracy
  // Where the layout is known; see MatrixUnits.
  MatrixElement,  // sums, index
  SetMatrix,      // left matrix, Words4
  ScaleRows,      // sums, the factors of the lane's upper and lower row
  // Where it is not.
  StoreMatrix,  // sums, tile
  ScaleMatrix,  // sums, sums to multiply them by, element by element

  // With Target::has_warpgroup_products: four subgroups multiply swizzled tiles in the background.
  PublishCopies,  // lets such products read what this thread has copied
  BeginProducts,  //
  // Each gives an array of floats and an array of chunks first, and has the DType as its immediate.
  MultiplyTiles,   // left's first row, right's first row, chunk, whether it adds to the sums (a literal)
  MultiplyByTile,  // a left matrix as Words4, the row of the first depth, the chunks from 64 columns to the
                   // next
  CommitProducts,  // ends a group of products
  AwaitProducts,   // ; how many groups may stay in flight
  PinSums,         // array of floats: no access to it may move across this

  // With Target::has_bulk_copies, whose kernels give their warpgroups different jobs.
  Warpgroup,         // the position of the thread's four subgroups
  ReleaseRegisters,  // ; how many each thread of the warpgroup keeps
  ClaimRegisters,    // ; how many it wants
  PowerOfTwo,        // x <= 0
  View,              // ; the slot in Code::views
  // A barrier takes a chunk, and is given as: array of chunks, index. It goes through numbered phases.
  InitBarrier,        // barrier; the arrivals that end a phase
  PublishBarriers,    // to the cluster and the copy engine
  AwaitBarrier,       // barrier, parity: until a phase of that parity is the last one that has ended
  Arrive,             // barrier
  ArriveAt,           // barrier, the workgroup of the cluster that owns it
  ArriveExpecting,    // barrier; the bytes that CopyBox must also bring in this phase
  ArriveAfterCopies,  // barrier: once the thread's CopyAsyncs so far have landed
  CopyBox,            // barrier, first chunk, View, array of coordinates; the workgroups that all get it
};

enum class Unrolling : std::uint8_t { Any, Whole, None };

using NodeId = std::int32_t;
inline constexpr NodeId kNoNode = -1;
inline constexpr int kMostOperands = 6;

/// An expression, which is evaluated wherever it is used, or a statement. It follows its operands.
struct Node {
  Op op;
  Type type;
  /// Those that are not given are kNoNode.
  std::array<NodeId, kMostOperands> operands;
  int64_t immediate;
};

struct Variable {
  enum class Kind : std::uint8_t { Constant, Mutable, Shared };
  /// What it is for. Printers add its slot.
  std::string_view name;
  Type type;
  Kind kind;
  /// Of an array; otherwise 0.
  int64_t count = 0;
  /// Of a shared array, in bytes. Kernels that share a launch use the same memory.
  int64_t offset = 0;
};

struct BufferUse {
  schedule::BufferId id;
  schedule::Buffer::Kind kind;
};

/// A buffer of 16-bit elements as a strided tensor, of which the copy engine fetches boxes. A box arrives as
/// rows of 64 elements, swizzled, with zeros for what lies outside.
template <class Number>
struct BufferView {
  struct Dim {
    Number extent;
    Number stride;
    int box;
  };
  static constexpr std::size_t kMostDims = 5;

  /// In Code::buffers, and so among the parameters.
  std::size_t buffer;
  Number offset;
  /// The first has a stride of 1. The offset and the other strides are whole chunks.
  std::vector<Dim> dims;
};

/// How the threads of a launch are grouped.
struct Geometry {
  int threads = 1;
  /// Workgroups that must run side by side.
  int cluster = 1;
  /// How many workgroups should fit on one multiprocessor, where the compiler takes that as a register limit.
  int residents = 1;
};

struct Code {
  std::vector<Node> nodes;
  std::vector<NodeId> statements;
  std::vector<Variable> variables;
  /// Those that are constant are printed as literals, and the others are arguments.
  std::vector<Size> sizes;
  std::vector<BufferUse> buffers;
  /// They are passed after the other parameters.
  std::vector<BufferView<Size>> views;
  Geometry geometry;
  bool has_wide_indices = false;
  /// The workgroups may lie in several rows of the grid.
  bool is_folded = false;

  const Node& operator[](NodeId id) const { return nodes[id]; }
};

constexpr bool opens_block(Op op) {
  return op == Op::If || op == Op::Else || op == Op::For || op == Op::Scope;
}
constexpr bool closes_block(Op op) { return op == Op::Else || op == Op::End; }

constexpr bool is_real(Type type) { return type == Type::Float || type == Type::Double; }
/// Of a value that a shared array can hold.
constexpr int64_t bytes_of(Type type) {
  if (type == Type::Words4) return 16;
  return type == Type::Long || type == Type::Double || type == Type::Words2 ? 8 : 4;
}
constexpr Type words_type(int64_t bytes) {
  return bytes == 16 ? Type::Words4 : bytes == 8 ? Type::Words2 : Type::UInt;
}

}  // namespace ingot::gpu
