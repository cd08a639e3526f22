#pragma once

#include <cstdint>

// The slots of the tables in program, data and bundle files. A union takes two: its tag, then its value.
namespace ingot::formats::pte::slot {

// clang-format off
namespace program { enum : std::uint8_t { Version, Methods, InlineConstants, InlineBlobs, Segments, ConstantOffsets, MutableOffsets, NamedData }; }
namespace segment { enum : std::uint8_t { Offset, Size }; }
namespace offsets { enum : std::uint8_t { Segment, Offsets }; }
namespace named { enum : std::uint8_t { Key, Segment, Layout }; }
namespace method { enum : std::uint8_t { Name, Containers, Values, Inputs, Outputs, Chains, Operators, Delegates, ArenaSizes }; }
namespace containers { enum : std::uint8_t { Inputs, Outputs }; }
namespace chain { enum : std::uint8_t { Inputs, Outputs, Instructions, StackTraces }; }
namespace frame { enum : std::uint8_t { File, Line }; }
namespace operation { enum : std::uint8_t { Name, Overload }; }
namespace delegate { enum : std::uint8_t { Backend, Blob, Specs }; }
namespace spec { enum : std::uint8_t { Key, Value }; }
namespace blob { enum : std::uint8_t { InSegment, Index }; }
namespace tensor { enum : std::uint8_t { DType, StorageOffset, Sizes, DimOrder, RequiresGrad, DataIndex, Allocation, Layout, Dynamism, Extra }; }
namespace allocation { enum : std::uint8_t { Arena, OffsetLow, OffsetHigh }; }
namespace extra { enum : std::uint8_t { MutableSegment, Name, External }; }
/// Values and instructions, in programs and bundles alike.
namespace choice { enum : std::uint8_t { Tag, Value }; }
/// The table of a number, a string, a list or inline bytes.
namespace box { enum : std::uint8_t { Content }; }
/// The operator, delegate, source or condition; then the arguments or the destination.
namespace instruction { enum : std::uint8_t { Subject, Object }; }

namespace data_file { enum : std::uint8_t { Version, Segments, NamedData }; }
namespace layout { enum : std::uint8_t { DType, Sizes, DimOrder }; }
/// As ExecuTorch 0.6 wrote them.
namespace old_data_file { enum : std::uint8_t { Version, Alignment, Tensors, Segments, NamedData }; }
namespace old_tensor { enum : std::uint8_t { Name, DType, Sizes, DimOrder, Segment, Offset }; }

namespace bundle { enum : std::uint8_t { Version, Suites, Program }; }
namespace suite { enum : std::uint8_t { Method, Cases }; }
namespace test_case { enum : std::uint8_t { Inputs, Expected }; }
namespace bundled_tensor { enum : std::uint8_t { DType, Sizes, Data, DimOrder }; }
// clang-format on

}  // namespace ingot::formats::pte::slot
