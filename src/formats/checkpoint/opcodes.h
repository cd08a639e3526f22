#pragma once

#include <cstdint>

namespace ingot::checkpoint {

/// The instructions of pickle protocols 1 to 5. A number in a name is the width of its operand in bytes.
enum class Opcode : std::uint8_t {
  Protocol = 0x80,
  Frame = 0x95,
  Stop = '.',
  Mark = '(',
  Pop = '0',
  PopMark = '1',
  Duplicate = '2',

  Put1 = 'q',
  Put4 = 'r',
  Memoize = 0x94,
  Get1 = 'h',
  Get4 = 'j',

  None = 'N',
  True = 0x88,
  False = 0x89,
  DecimalInt = 'I',
  DecimalLong = 'L',
  Int1 = 'K',
  Int2 = 'M',
  Int4 = 'J',
  Long1 = 0x8a,
  Long4 = 0x8b,
  Float = 'G',
  Text1 = 0x8c,
  Text4 = 'X',
  Text8 = 0x8d,
  OldString1 = 'U',
  OldString4 = 'T',
  Bytes1 = 'C',
  Bytes4 = 'B',
  Bytes8 = 0x8e,
  ByteArray8 = 0x96,

  EmptyTuple = ')',
  Single = 0x85,
  Pair = 0x86,
  Triple = 0x87,
  Tuple = 't',
  EmptyList = ']',
  List = 'l',
  Append = 'a',
  Appends = 'e',
  EmptyDict = '}',
  SetItem = 's',
  SetItems = 'u',
  EmptySet = 0x8f,
  AddItems = 0x90,
  FrozenSet = 0x91,

  Global = 'c',
  StackGlobal = 0x93,
  Reduce = 'R',
  NewObject = 0x81,
  NewObjectWithKeywords = 0x92,
  OldObject = 'o',
  Build = 'b',
  PersistentId = 'Q',
};

}  // namespace ingot::checkpoint
