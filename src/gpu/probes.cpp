#include "gpu/probes.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <limits>

#include "core/disk_cache.h"
#include "core/fail.h"
#include "core/hasher.h"
#include "gpu/code/scalars.h"

namespace ingot::gpu {
namespace {

constexpr int kProbeThreads = 128;
constexpr std::uint32_t kLongLoopTrips = 70000;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// The kernel reads them from memory, so that its compiler can work nothing out beforehand.
struct ProbeInputs {
  float infinity = kInfinity;
  float zero = 0;
  /// Half way between two float16 numbers, of which the lower is even, and then the upper.
  float tie_down = 1 + 0x1p-11F;
  float tie_up = 1 + 0x3p-11F;
  float too_large = 65520;
  float subnormal = 0x3p-24F;
  std::uint32_t trips = kLongLoopTrips;
};

/// What each thread writes, at its own number.
struct ProbeResults {
  std::uint32_t thread;
  std::uint32_t near_lane;
  std::uint32_t far_lane;
  std::uint32_t keeps_infinities;
  std::uint32_t times_zero;
  std::uint32_t zero_over_zero;
  std::uint32_t less_itself;
  std::uint32_t ties;
  std::uint32_t extremes;
  std::uint32_t series;
};

/// One trip of the long loop, which has no closed form for a compiler to find.
template <class Number>
Number next_in_series(Number last) {
  return (last * last + last + 1) & 0xfff;
}

Code probe_code(int subgroup_size) {
  Code result{.geometry = {kProbeThreads}};
  Builder code(result);
  const Value inputs = code.buffer({0, schedule::Buffer::Kind::Input});
  const Value outputs = code.buffer({1, schedule::Buffer::Kind::Output});
  const auto word = [&](std::size_t offset) {
    return code.make(Op::Load, {code.make(Op::Address, {inputs, offset}, 1)}, 4, Type::UInt);
  };
  const auto number = [&](std::size_t offset) {
    return code.let("x", code.reinterpret(Type::Float, word(offset)));
  };
  const auto put = [&](std::size_t offset, Value value) {
    const Value address = code.make(Op::Address, {outputs, code.thread() * sizeof(ProbeResults) + offset}, 1);
    code.emit(Op::Store, {address, code.convert(Type::UInt, value)}, 4);
  };
  const auto pack_two = [&](std::size_t low, std::size_t high) {
    return code.make(Op::PackHalves, {number(low), number(high)}, DType::Float16);
  };

  put(offsetof(ProbeResults, thread), code.thread() + 1);
  if (subgroup_size > 1) {
    put(offsetof(ProbeResults, near_lane), code.make(Op::ShuffleXor, {code.thread(), 1}));
    put(offsetof(ProbeResults, far_lane), code.make(Op::ShuffleXor, {code.thread(), subgroup_size / 2}));
  }

  const Value infinity = number(offsetof(ProbeInputs, infinity));
  const Value nan = code.let("nan", infinity * number(offsetof(ProbeInputs, zero)));
  const Value highest = code.let("highest", code.make(Op::Binary, {nan, infinity}, ir::ElementOp::Max));
  const Value masked = code.let("masked", minus_infinity(code) - infinity);
  put(offsetof(ProbeResults, keeps_infinities),
      code.make(Op::NotEqual, {nan, nan}) && code.make(Op::NotEqual, {highest, highest}) &&
          masked == minus_infinity(code) && code.make(Op::SoftmaxExp, {masked}) == 0);

  put(offsetof(ProbeResults, times_zero), code.reinterpret(Type::UInt, infinity * 0));
  put(offsetof(ProbeResults, zero_over_zero),
      code.reinterpret(Type::UInt, code.make(Op::Binary, {code.real(0), number(offsetof(ProbeInputs, zero))},
                                             ir::ElementOp::Div)));
  put(offsetof(ProbeResults, less_itself),
      code.reinterpret(Type::UInt, code.make(Op::Subtract, {infinity, infinity})));
  put(offsetof(ProbeResults, ties), pack_two(offsetof(ProbeInputs, tie_down), offsetof(ProbeInputs, tie_up)));
  put(offsetof(ProbeResults, extremes),
      pack_two(offsetof(ProbeInputs, too_large), offsetof(ProbeInputs, subnormal)));

  const Value series = code.variable("series", 0);
  const Value last_trip = code.variable("last_trip", 0);
  const Value trips = code.let("trips", code.convert(Type::Int, word(offsetof(ProbeInputs, trips))));
  const auto take_trip = [&](Value trip) {
    code.assign(series, next_in_series(series));
    code.assign(last_trip, trip);
  };
  code.loop(0, trips, 1, take_trip, Unrolling::None);
  put(offsetof(ProbeResults, series), last_trip * 4096 + series);
  return result;
}

std::array<ProbeResults, kProbeThreads> run_probe(GpuBackend& backend, const Source& source) {
  const Loading loading = backend.load(std::array{&source}, Deadline::max()).front();
  if (loading.kernel == nullptr) fail_device("it does not load a simple kernel: {}", loading.refusal);
  const ProbeInputs inputs;
  std::array<ProbeResults, kProbeThreads> results{};
  const auto input = backend.allocate(sizeof(inputs));
  const auto output = backend.allocate(sizeof(results));
  backend.upload(input->address, &inputs, sizeof(inputs));
  backend.fill_zero(output->address, sizeof(results));
  const Launch launch{loading.kernel, {1, 1}, {{Argument::Base::Input}, {Argument::Base::Output}}};
  backend.record({&launch, 1})->run({{.inputs = {&input->address, 1}, .outputs = {&output->address, 1}}});
  backend.download(results.data(), output->address, sizeof(results));
  return results;
}

Defects judge(std::span<const ProbeResults> results, std::uint32_t subgroup_size) {
  std::uint32_t series = 0;
  for (std::uint32_t trip = 0; trip < kLongLoopTrips; ++trip) series = next_in_series(series);
  Defects defects;
  for (std::uint32_t thread = 0; thread < results.size(); ++thread) {
    const ProbeResults& result = results[thread];
    if (result.thread != thread + 1) {
      defects.numbering = true;
      continue;
    }
    defects.shuffles |= subgroup_size > 1 &&
                        (result.near_lane != (thread ^ 1) || result.far_lane != (thread ^ subgroup_size / 2));
    defects.infinities |= result.keeps_infinities != 1;
    const auto is_number = [](std::uint32_t bits) { return !std::isnan(std::bit_cast<float>(bits)); };
    defects.zero_products |= is_number(result.times_zero);
    defects.cancellations |= is_number(result.zero_over_zero) || is_number(result.less_itself);
    defects.float16_rounding |= result.ties != 0x3c02'3c00 || result.extremes != 0x0003'7c00;
    defects.long_loops |= result.series != (kLongLoopTrips - 1) * 4096 + series;
  }
  return defects;
}

}  // namespace

Defects probe(GpuBackend& backend) {
  constexpr std::string_view kShelf = "probes";
  constexpr std::array kFlags{&Defects::numbering,     &Defects::shuffles,         &Defects::infinities,
                              &Defects::zero_products, &Defects::float16_rounding, &Defects::long_loops,
                              &Defects::cancellations};
  const int subgroup_size = backend.capabilities().subgroup_size;
  const Source source = backend.source_of(probe_code(subgroup_size), "probe");
  const Digest key = Hasher().add(backend.identity(), source.digest).digest();
  Defects defects;
  std::string flags = disk_cache::find(kShelf, key).value_or("");
  if (flags.size() == kFlags.size()) {
    for (std::size_t i = 0; i < kFlags.size(); ++i) defects.*kFlags[i] = flags[i] == '1';
    disk_cache::keep_for_preparing(kShelf, key, flags);
    return defects;
  }
  defects = judge(run_probe(backend, source), subgroup_size);
  flags.clear();
  for (const auto flag : kFlags) flags += defects.*flag ? '1' : '0';
  disk_cache::put(kShelf, key, flags);
  disk_cache::keep_for_preparing(kShelf, key, flags);
  return defects;
}

void refuse_if_defective(const GpuBackend& backend, const Defects& defects) {
  for (const auto& [is_wrong, what] :
       {std::pair{defects.numbering, "numbers its threads wrongly"},
        {defects.shuffles, "exchanges values between threads wrongly"},
        {defects.infinities || defects.zero_products || defects.cancellations, "loses infinities or NaN"},
        {defects.float16_rounding, "rounds to float16 wrongly"},
        {defects.long_loops && !backend.target().cuts_loops_short, "cuts loops short"}}) {
    if (is_wrong)
      fail_device("{} cannot be used: in a test it {}; try another driver", backend.description(), what);
  }
}

}  // namespace ingot::gpu
