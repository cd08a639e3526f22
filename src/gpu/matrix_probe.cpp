#include <fmt/ranges.h>

#include <array>

#include "core/disk_cache.h"
#include "core/fail.h"
#include "core/hasher.h"
#include "core/switches.h"
#include "gpu/code/scalars.h"
#include "gpu/probes.h"

namespace ingot::gpu {
namespace {

// The tile is wide enough for any matrix, and has a spare chunk in each row as the real ones do.
constexpr int kSide = 16;
constexpr int kOperandPitch = kSide / 8 + 1;
constexpr int kResultPitch = kSide / 4;
constexpr int kResultStart = kSide * kOperandPitch;

/// Small enough to be exact in any float, and not symmetric.
template <class Number>
Number tile_element(Number row, Number column) {
  return (row * 3 + column * 5) % 7;
}

/// The row and column of one of the lane's elements in the known layout.
std::array<Value, 2> place_of(Builder& code, int element) {
  return {code.thread() / 4 + element / 2 % 2 * 8, code.thread() % 4 * 2 + (element / 4 * 8 + element % 2)};
}

/// Squares, element by element, the sum of the tile's corner times its transpose and times itself. With
/// `assumes_layout` the lanes make the left matrix and read the sums themselves.
Code matrix_probe_code(const Target& target, DType dtype, bool assumes_layout) {
  const MatrixUnits& units = target.matrices.value();
  const int lanes = target.capabilities.subgroup_size;
  Code result{.geometry = {lanes}};
  Builder code(result);
  const Value output = code.buffer({0, schedule::Buffer::Kind::Output});
  const Value array = code.shared_array("tiles", Type::Words4, kResultStart + kSide * kResultPitch);
  const auto chunk_of = [&](const auto& place) {
    std::array<Value, 8> elements;
    for (int i = 0; i < 8; ++i) {
      const std::array<Value, 2> at = place(i);
      elements[i] = code.convert(Type::Float, tile_element(at[0], at[1]));
    }
    return pack(code, dtype, elements);
  };
  code.loop(code.thread(), kSide * kOperandPitch, lanes, [&](Value chunk) {
    code.assign(array[chunk], chunk_of([&](int i) {
                  return std::array{chunk / kOperandPitch, chunk % kOperandPitch * 8 + i};
                }));
  });
  code.emit(Op::SyncSubgroup);
  const Value sums = code.registers("sums", Type::SumMatrix);
  const Value left = code.registers("left", Type::LeftMatrix);
  const Value right = code.registers("right", Type::RightMatrix);
  code.emit(Op::ClearMatrix, {sums});
  if (assumes_layout) {
    code.emit(Op::SetMatrix, {left, chunk_of([&](int i) { return place_of(code, i); })});
  } else {
    code.emit(Op::LoadMatrix, {left, array, 0, 0, kOperandPitch, false}, dtype);
  }
  for (const Op load : {Op::LoadMatrix, Op::LoadMatrixByDepth}) {
    code.emit(load, {right, array, 0, 0, kOperandPitch, false}, dtype);
    code.emit(Op::MultiplyMatrices, {sums, left, right}, dtype);
  }
  if (assumes_layout) {
    code.emit(Op::ScaleRows, {sums, code.real(2), code.real(4)});
    for (int i = 0; i < 8; ++i) {
      const auto [row, column] = place_of(code, i);
      const Value sum =
          code.let("sum", code.make(Op::MatrixElement, {sums, i}) * code.real(i / 2 % 2 == 0 ? 0.5 : 0.25));
      code.emit(Op::Store,
                {code.make(Op::Address, {output, row * kSide + column}, 4),
                 code.reinterpret(Type::UInt, sum * sum)},
                4);
    }
    return result;
  }
  code.emit(Op::ScaleMatrix, {sums, sums});
  code.emit(Op::StoreMatrix, {sums, array, kResultStart, 0, kResultPitch});
  code.emit(Op::SyncSubgroup);
  code.loop(code.thread(), units.rows * kResultPitch, lanes, [&](Value chunk) {
    code.emit(Op::Store, {code.make(Op::Address, {output, chunk}, 16), array[chunk + kResultStart]}, 16);
  });
  return result;
}

bool passes_matrix_probe(GpuBackend& backend, const Source& source) {
  const Loading loading = backend.load(std::array{&source}, Deadline::max()).front();
  if (is_dumping() && loading.kernel == nullptr) dump("matrix-probe.txt", loading.refusal);
  if (loading.kernel == nullptr) return false;
  std::array<std::array<float, kSide>, kSide> results{};
  const auto output = backend.allocate(sizeof(results));
  backend.fill_zero(output->address, sizeof(results));
  const Launch launch{loading.kernel, {1, 1}, {{Argument::Base::Output}}};
  backend.record({&launch, 1})->run({{.outputs = {&output->address, 1}}});
  backend.download(results.data(), output->address, sizeof(results));
  if (is_dumping()) {
    std::string text;
    for (const auto& row : results) text += fmt::format("{}\n", fmt::join(row, " "));
    dump("matrix-probe.txt", text);
  }

  const MatrixUnits& units = backend.target().matrices.value();
  for (int row = 0; row < units.rows; ++row) {
    for (int column = 0; column < units.columns; ++column) {
      int sum = 0;
      for (int k = 0; k < units.depth; ++k)
        sum += tile_element(row, k) * (tile_element(column, k) + tile_element(k, column));
      if (results[row][column] != static_cast<float>(sum * sum)) return false;
    }
  }
  return true;
}

bool multiplies_matrices(GpuBackend& backend, DType dtype, bool assumes_layout) {
  constexpr std::string_view kShelf = "probes";
  const Source source =
      backend.source_of(matrix_probe_code(backend.target(), dtype, assumes_layout), "matrix probe");
  const Digest key = Hasher().add(backend.identity(), source.digest, dtype).digest();
  std::optional<std::string> verdict = disk_cache::find(kShelf, key);
  if (!verdict) {
    verdict = passes_matrix_probe(backend, source) ? "right" : "wrong";
    disk_cache::put(kShelf, key, *verdict);
  }
  disk_cache::keep_for_preparing(kShelf, key, *verdict);
  return verdict == "right";
}

}  // namespace

std::optional<MatrixUnits> proven_matrix_units(GpuBackend& backend) {
  const auto passes = [&](DType dtype) {
    if (multiplies_matrices(backend, dtype, false)) return true;
    notice(fmt::format("{} runs without its matrix units for {}, which failed a test on this system",
                       backend.name(), name_of(dtype)));
    return false;
  };
  std::optional<MatrixUnits> units = backend.target().matrices;
  if (!units || !passes(DType::Float16)) return std::nullopt;
  units->has_bfloat16 = units->has_bfloat16 && passes(DType::BFloat16);
  return units;
}

bool proves_known_layout(GpuBackend& backend) {
  const MatrixUnits units = backend.target().matrices.value();
  return units.rows == kSide && units.columns == kSide && units.depth == kSide &&
         backend.capabilities().subgroup_size == 32 && multiplies_matrices(backend, DType::Float16, true) &&
         (!units.has_bfloat16 || multiplies_matrices(backend, DType::BFloat16, true));
}

}  // namespace ingot::gpu
