#include "devices/cuda/tile_io.h"

#include "codegen/scalar_text.h"

namespace ingot::cuda {
namespace {

using codegen::kNoExpr;

constexpr int kChunkBytes = 16;

bool copy_chunk_async(Emitter& emitter, std::span<const ExprId> elements, const std::string& destination) {
  for (int bytes = kChunkBytes; bytes >= 4; bytes /= 2) {
    const std::size_t width = elements.size() * bytes / kChunkBytes;
    std::vector<Emitter::VectorLoad> pieces;
    for (std::size_t first = 0; first < elements.size(); first += width) {
      if (auto piece = emitter.as_vector_load(elements.subspan(first, width)))
        pieces.push_back(std::move(*piece));
    }
    if (pieces.size() * bytes != kChunkBytes) continue;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      emitter.source().line("copy_async<{}>({} + {}, {}, {});", bytes, destination, i * bytes,
                            pieces[i].address, pieces[i].mask);
    }
    return true;
  }
  return false;
}

void copy_tile(Emitter& emitter, int threads, const OperandTile& tile) {
  const DType dtype = emitter.kernel().body[tile.operand.expr].dtype;
  const int per_chunk = kChunkBytes / static_cast<int>(size_of(dtype));
  const int items = tile.rows * tile.chunks;
  const Index thread = emitter.declare_index("thread", threads);
  for (int first = 0; first < items; first += threads) {
    const Index item = thread + first;
    ExprId inside = kNoExpr;
    if (first + threads > items) {
      inside = emitter.body().in_range(item, items);
      emitter.open(fmt::format("if ({})", emitter.value(inside)));
    }
    const Index row = item / tile.chunks;
    const Index chunk = item % tile.chunks;
    // Rows past the edge are masked: were they all to read one row, they would queue for its cache line.
    const Emitter::Guarded outer =
        emitter.clamp(tile.first_row + row, emitter.kernel().extents[tile.operand.outer]);
    const std::vector<ExprId> elements =
        codegen::operand_elements(emitter, tile.operand, tile.batch, outer.index,
                                  tile.first_element + chunk * per_chunk, per_chunk, outer.valid);
    const std::string row_text = emitter.index(row);
    const std::string destination = "tile + " + tile.place(row_text, emitter.index(chunk));
    if (!copy_chunk_async(emitter, elements, destination)) {
      emitter.evaluate(elements);
      std::vector<std::string> values;
      for (const ExprId element : elements) values.push_back(emitter.value(element));
      emitter.source().line("store_shared({}, {});", destination, codegen::pack_text(dtype, values));
    }
    if (inside != kNoExpr) emitter.close();
  }
}

}  // namespace

void write_tile_loader(Emitter& emitter, const std::string& name, int threads, int64_t steps,
                       const std::function<OperandTile(const Index& step)>& tile) {
  emitter.open(fmt::format("const auto {} = [&](int step, uint tile)", name));
  copy_tile(emitter, threads, tile(emitter.declare_index("step", steps)));
  emitter.close(";");
}

Epilogue::Reader reader_of(Emitter& emitter, const std::string& object, const std::string& extra_arguments) {
  return [=, &emitter](const std::string& array, const Index& row, const Index& column, int /*count*/) {
    const std::string row_text = emitter.index(row);
    emitter.source().line("{}.read({}, {}, {}{});", object, array, row_text, emitter.index(column),
                          extra_arguments);
  };
}

}  // namespace ingot::cuda
