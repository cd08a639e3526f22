// What a program written against release 0.1 may rely on in include/ingot. Most of this passes by compiling.
// Add to it for a later release; never change or remove a line.
#include <gtest/gtest.h>

#include <algorithm>
#include <concepts>
#include <cstdlib>
#include <type_traits>

#include "ingot/checkpoint.h"
#include "ingot/checkpoint_tree.h"
#include "ingot/device.h"
#include "ingot/dtype.h"
#include "ingot/error.h"
#include "ingot/ingot.h"
#include "ingot/program.h"
#include "ingot/progress.h"
#include "ingot/tensor.h"

namespace ingot {
namespace {

namespace cp = checkpoint;
using std::int64_t;
using std::size_t;
using std::string;
using std::string_view;
using std::vector;
using Strings = vector<string>;
using Tensors = vector<Tensor>;
using TensorsByName = std::map<string, Tensor>;
using Owner = std::shared_ptr<const void>;
using MaybeId = std::optional<cp::ValueId>;

/// These stand for values in expressions that are not evaluated.
template <class T>
T& writable() {
  std::abort();
}
template <class T>
const T& a() {
  return writable<T>();
}

// A call is checked and not its signature, so that a function may gain arguments with defaults, or overloads.
#define GIVES(expression, ...) static_assert(std::is_same_v<decltype(expression), __VA_ARGS__>)

static_assert(std::is_same_v<Shape, vector<int64_t>>);
GIVES(size_of(DType::Bool), size_t);
GIVES(name_of(DType::Bool), string_view);
GIVES(show_progress(), void);
GIVES(show_progress(false), void);
GIVES(set_notice_handler({}), void);
GIVES(set_notice_handler(a<std::function<void(string_view)>>()), void);
GIVES(precision_from_name(a<string_view>()), Precision);

static_assert(std::derived_from<Error, std::runtime_error> &&
              std::constructible_from<Error, ErrorKind, string>);
GIVES(a<Error>().kind(), ErrorKind);

static_assert(std::copyable<Device> && std::equality_comparable<Device>);
GIVES(Device::open(), Device);
GIVES(Device::open(a<string_view>()), Device);
GIVES(Device::cpu(), Device);
GIVES(Device::list(), vector<DeviceInfo>);
GIVES(a<Device>().name(), const string&);
GIVES(a<Device>().description(), const string&);
GIVES(a<Device>().memory_use(), MemoryUse);
GIVES(a<Device>().empty_cache(), void);

static_assert(std::semiregular<Tensor>);
static_assert(std::constructible_from<Tensor, std::shared_ptr<const Storage>, DType, Shape, Shape>);
static_assert(std::constructible_from<Tensor, std::shared_ptr<const Storage>, DType, Shape, Shape, int64_t>);
GIVES(Tensor::empty(DType::Bool, {1, 2}), Tensor);
GIVES(Tensor::empty(DType::Bool, {}, a<Device>()), Tensor);
GIVES(Tensor::wrap(a<void*>(), DType::Bool, {1, 2}), Tensor);
GIVES(Tensor::wrap(a<void*>(), DType::Bool, {}, a<Device>()), Tensor);
GIVES(Tensor::wrap(a<void*>(), DType::Bool, {}, a<Device>(), a<Owner>()), Tensor);
GIVES(a<Tensor>().defined(), bool);
GIVES(a<Tensor>().dtype(), DType);
GIVES(a<Tensor>().shape(), const Shape&);
GIVES(a<Tensor>().strides(), const Shape&);
GIVES(a<Tensor>().offset(), int64_t);
GIVES(a<Tensor>().storage(), const std::shared_ptr<const Storage>&);
GIVES(a<Tensor>().device(), Device);
GIVES(a<Tensor>().element_count(), int64_t);
GIVES(a<Tensor>().byte_count(), size_t);
GIVES(a<Tensor>().is_contiguous(), bool);
GIVES(a<Tensor>().data(), void*);
GIVES(a<Tensor>().to(a<Device>()), Tensor);
GIVES(a<Tensor>().copy_from(a<Tensor>()), void);

static_assert(std::is_nothrow_move_constructible_v<Method> && std::is_nothrow_move_assignable_v<Method>);
GIVES(a<Method>().name(), const string&);
GIVES(a<Method>().device(), Device);
GIVES(a<Method>().inputs(), const vector<TensorSpec>&);
GIVES(a<Method>().outputs(), const vector<TensorSpec>&);
GIVES(a<Method>().stats(), MethodStats);
GIVES(writable<Method>().run({}), Tensors);
GIVES(writable<Method>().run({&a<Tensor>(), 1}), Tensors);
GIVES(writable<Method>().run(a<Tensors>()), Tensors);
GIVES(writable<Method>().run(a<Tensors>(), writable<Tensors>()), void);
GIVES(writable<Method>().run(a<Tensors>(), writable<Tensors>(), nullptr), void);
GIVES(writable<Method>().run(a<Tensors>(), writable<Tensors>(), a<struct CUstream_st*>()), void);
GIVES(writable<Method>().reset_state(), void);
GIVES(writable<Method>().profile(a<Tensors>()), vector<KernelProfile>);
GIVES(writable<Method>().profile(a<Tensors>(), writable<Tensors>()), vector<KernelProfile>);

static_assert(std::copyable<Program>);
GIVES(Program::load("model.pte"), Program);
GIVES(Program::load(a<string>(), a<LoadOptions>()), Program);
GIVES(Program::load(a<vector<std::byte>>(), nullptr), Program);
GIVES(Program::load(a<std::span<const std::byte>>(), a<Owner>(), a<LoadOptions>()), Program);
GIVES(a<Program>().device(), Device);
GIVES(a<Program>().method_names(), Strings);
GIVES(a<Program>().method(), Method);
GIVES(a<Program>().method(a<string_view>()), Method);
GIVES(a<Program>().method_sharing_state(a<string_view>(), a<Method>()), Method);

static_assert(std::semiregular<cp::MapLocation> && std::convertible_to<Device, cp::MapLocation>);
static_assert(std::constructible_from<cp::MapLocation, std::map<string, Device>>);
static_assert(std::constructible_from<cp::MapLocation, std::function<Device(const string&)>>);
GIVES(a<cp::MapLocation>()(a<string>()), Device);

static_assert(std::copyable<cp::File>);
GIVES(cp::File::open(a<string>()), cp::File);
GIVES(a<cp::File>().format(), string_view);
GIVES(a<cp::File>().tensors(), const vector<cp::TensorInfo>&);
GIVES(a<cp::File>().other_values(), const Strings&);
GIVES(a<cp::File>().load_tensor(a<string>()), Tensor);
GIVES(a<cp::File>().load_tensor(a<string>(), a<cp::LoadOptions>()), Tensor);
GIVES(a<cp::File>().load_tensors(), TensorsByName);
GIVES(a<cp::File>().load_tensors(a<cp::LoadOptions>()), TensorsByName);
GIVES(a<cp::File>().load(), cp::Tree);
GIVES(a<cp::File>().load(a<cp::LoadOptions>()), cp::Tree);
GIVES(cp::save(a<cp::Tree>(), a<string>()), Strings);
GIVES(cp::save(a<cp::Tree>(), a<string>(), a<cp::SaveOptions>()), Strings);
GIVES(cp::save(a<TensorsByName>(), a<string>()), Strings);
GIVES(cp::convert(a<cp::File>(), a<string>()), Strings);
GIVES(cp::convert(a<cp::File>(), a<string>(), a<cp::SaveOptions>()), Strings);

static_assert(std::is_same_v<std::underlying_type_t<cp::ValueId>, std::uint32_t>);
static_assert(std::is_same_v<cp::Entries, vector<std::pair<cp::ValueId, cp::ValueId>>>);
// A visitor of the old alternatives would not compile with one more.
static_assert(std::is_same_v<
              cp::Value, std::variant<std::monostate, bool, int64_t, cp::BigInt, double, string, cp::Bytes,
                                      cp::Global, cp::Sequence, cp::Dict, cp::Object, cp::TensorValue>>);
GIVES(writable<cp::Tree>().add(a<cp::Value>()), cp::ValueId);
GIVES(writable<cp::Tree>()[a<cp::ValueId>()], cp::Value&);
GIVES(a<cp::Tree>()[a<cp::ValueId>()], const cp::Value&);
GIVES(a<cp::Tree>().find(a<cp::ValueId>(), a<string_view>()), MaybeId);

/// The fields have these types, and lead the aggregate in this order, as initialisers with and without
/// designators need. Returns whether they lie in that order.
template <class... Types, class Struct>
bool begins_with(const Struct& value, std::type_identity_t<Types> Struct::*... fields) {
  static_assert(std::is_aggregate_v<Struct> && requires { Struct{a<Types>()...}; });
  const vector<const void*> places{&(value.*fields)...};
  return places.front() == &value && std::is_sorted(places.begin(), places.end(), std::less<>());
}

TEST(Release01, StructsKeepTheirFields) {
  using Info = cp::TensorInfo;
  using Held = cp::TensorValue;
  using Profile = KernelProfile;
  const vector<bool> kept{
      begins_with<string, bool, string>(DeviceInfo{}, &DeviceInfo::name, &DeviceInfo::available,
                                        &DeviceInfo::description),
      begins_with<size_t, size_t, size_t>(MemoryUse{}, &MemoryUse::allocated_bytes, &MemoryUse::peak_bytes,
                                          &MemoryUse::reserved_bytes),
      begins_with<Device, void*, size_t, Owner>(Storage{Device::cpu()}, &Storage::device, &Storage::address,
                                                &Storage::size, &Storage::owner),
      begins_with<std::optional<Device>, Precision, Strings, TensorsByName>(
          LoadOptions{}, &LoadOptions::device, &LoadOptions::precision, &LoadOptions::data_files,
          &LoadOptions::weights),
      begins_with<DType, Shape, bool, bool, std::optional<double>>(
          TensorSpec{}, &TensorSpec::dtype, &TensorSpec::shape, &TensorSpec::dynamic, &TensorSpec::is_number,
          &TensorSpec::fixed_value),
      begins_with<int, int, size_t, size_t, size_t>(MethodStats{}, &MethodStats::kernels,
                                                    &MethodStats::launches, &MethodStats::device_bytes,
                                                    &MethodStats::arena_bytes, &MethodStats::peak_live_bytes),
      begins_with<string, Shape, Strings, size_t, double, double>(
          Profile{}, &Profile::kind, &Profile::extents, &Profile::origins, &Profile::bytes,
          &Profile::microseconds, &Profile::flops),
      begins_with<cp::MapLocation, bool, bool>(cp::LoadOptions{}, &cp::LoadOptions::map_location,
                                               &cp::LoadOptions::mmap, &cp::LoadOptions::verify),
      begins_with<std::map<string, string>>(cp::SaveOptions{}, &cp::SaveOptions::locations),
      begins_with<string, DType, Shape, Shape, int64_t, size_t, size_t, string>(
          Info{}, &Info::name, &Info::dtype, &Info::shape, &Info::strides, &Info::offset, &Info::storage,
          &Info::storage_bytes, &Info::location),
      begins_with<string>(cp::Bytes{}, &cp::Bytes::content),
      begins_with<string>(cp::BigInt{}, &cp::BigInt::bytes),
      begins_with<string, string>(cp::Global{}, &cp::Global::module, &cp::Global::name),
      begins_with<cp::Sequence::Kind, vector<cp::ValueId>>(cp::Sequence{}, &cp::Sequence::kind,
                                                           &cp::Sequence::items),
      begins_with<cp::Entries, bool, MaybeId>(cp::Dict{}, &cp::Dict::entries, &cp::Dict::ordered,
                                              &cp::Dict::attributes),
      begins_with<cp::ValueId, cp::ValueId, bool, MaybeId, vector<cp::ValueId>, cp::Entries>(
          cp::Object{}, &cp::Object::callable, &cp::Object::arguments, &cp::Object::uses_new,
          &cp::Object::state, &cp::Object::items, &cp::Object::entries),
      begins_with<Tensor, string, Held::Kind, bool, bool, bool, MaybeId, MaybeId, MaybeId>(
          Held{}, &Held::tensor, &Held::location, &Held::kind, &Held::requires_grad, &Held::negated,
          &Held::conjugated, &Held::subclass, &Held::attributes, &Held::quantizer),
      begins_with<vector<cp::Value>, cp::ValueId, std::map<string, string>>(
          cp::Tree{}, &cp::Tree::values, &cp::Tree::root, &cp::Tree::metadata),
  };
  EXPECT_EQ(kept, vector<bool>(kept.size(), true));
}

TEST(Release01, OptionsKeepTheirDefaults) {
  EXPECT_EQ(LoadOptions{}.device, std::nullopt);
  EXPECT_EQ(LoadOptions{}.precision, Precision::Default);
  EXPECT_FALSE(cp::LoadOptions{}.mmap);
  EXPECT_TRUE(cp::LoadOptions{}.verify);
  EXPECT_EQ(cp::MapLocation{}("cuda:1"), Device::cpu());
  EXPECT_EQ(cp::TensorValue{}.location, "cpu");
  EXPECT_EQ(Tensor::empty(DType::Bool, {1}).device(), Device::cpu());
}

template <class... Enums>
vector<int> numbers_of(Enums... values) {
  return {static_cast<int>(values)...};
}

TEST(Release01, EnumeratorsKeepTheirNumbers) {
  using enum DType;
  using Sequence = cp::Sequence::Kind;
  using Held = cp::TensorValue::Kind;
  const vector<int> dtypes = numbers_of(
      UInt8, Int8, Int16, Int32, Int64, Float16, Float32, Float64, Complex32, Complex64, Complex128, Bool,
      QInt8, QUInt8, QInt32, BFloat16, QUInt4x2, QUInt2x4, Bits1x8, Bits2x4, Bits4x2, Bits8, Bits16,
      Float8E5M2, Float8E4M3FN, Float8E5M2FNUZ, Float8E4M3FNUZ, UInt16, UInt32, UInt64);
  for (int i = 0; i < 30; ++i) EXPECT_EQ(dtypes.at(i), i);
  EXPECT_EQ(numbers_of(Float8E8M0FNU, Float4E2M1FNx2), (vector{44, 45}));
  EXPECT_EQ(numbers_of(Precision::Default, Precision::Float32, Precision::TF32, Precision::Float16,
                       Precision::BFloat16),
            (vector{0, 1, 2, 3, 4}));
  EXPECT_EQ(numbers_of(ErrorKind::BadInput, ErrorKind::Unsupported, ErrorKind::Device), (vector{0, 1, 2}));
  EXPECT_EQ(numbers_of(Sequence::List, Sequence::Tuple, Sequence::Set, Sequence::FrozenSet),
            (vector{0, 1, 2, 3}));
  EXPECT_EQ(numbers_of(Held::Tensor, Held::Parameter, Held::Storage), (vector{0, 1, 2}));
}

TEST(Release01, PrecisionsKeepTheirNames) {
  int number = 0;
  for (const char* name : {"default", "fp32", "tf32", "fp16", "bf16"}) {
    EXPECT_EQ(precision_from_name(name), static_cast<Precision>(number++));
  }
}

}  // namespace
}  // namespace ingot
