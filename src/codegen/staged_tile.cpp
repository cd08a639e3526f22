#include "codegen/staged_tile.h"

#include "codegen/scalar_text.h"

namespace ingot::codegen {
namespace {

constexpr int kBytesInChunk = 16;

}  // namespace

StagedTile::StagedTile(Emitter& emitter, int threads, const MatrixOperand& operand, const Shape& shape,
                       std::string array, int start)
    : emitter_(emitter),
      threads_(threads),
      operand_(operand),
      shape_(shape),
      array_(std::move(array)),
      start_(start),
      dtype_(emitter.kernel().body[operand.expr].dtype),
      per_chunk_(kBytesInChunk / static_cast<int>(size_of(dtype_))),
      chunks_per_row_(shape.elements / per_chunk_) {
  for (int first = 0; first < shape.rows * chunks_per_row_; first += threads) {
    registers_.push_back(emitter.source().new_name('f'));
    emitter.source().line("uvec4 {} = {};", registers_.back(), zero_words(kBytesInChunk));
  }
}

std::string StagedTile::chunk_text(std::span<const ExprId> elements) {
  for (int bytes = kBytesInChunk; bytes >= 4; bytes /= 2) {
    const std::size_t width = elements.size() * bytes / kBytesInChunk;
    std::vector<Emitter::VectorLoad> pieces;
    for (std::size_t first = 0; first < elements.size(); first += width) {
      if (auto piece = emitter_.as_vector_load(elements.subspan(first, width)))
        pieces.push_back(std::move(*piece));
    }
    if (pieces.size() * bytes != kBytesInChunk) continue;
    std::string words;
    for (const Emitter::VectorLoad& piece : pieces) {
      const std::string name = emitter_.source().new_name('w');
      emitter_.source().line("const {} {} = {} ? load_{}({}) : {};", words_type(bytes), name, piece.mask,
                             bytes, piece.address, zero_words(bytes));
      if (bytes == kBytesInChunk) return name;
      words += (words.empty() ? "" : ", ") + (bytes == 8 ? fmt::format("{0}.x, {0}.y", name) : name);
    }
    return fmt::format("make_uvec4({})", words);
  }
  emitter_.evaluate(elements);
  std::vector<std::string> values;
  for (const ExprId element : elements) values.push_back(emitter_.value(element));
  return pack_text(dtype_, values);
}

void StagedTile::fetch(const Index& batch, const std::function<Index(const Index& row)>& outer,
                       const Index& first_element) {
  const Index thread = emitter_.declare_index("thread", threads_);
  for (int pass = 0; pass < registers_.size(); ++pass) {
    const Index chunk = thread + int64_t{pass} * threads_;
    const Emitter::Guarded row = emitter_.clamp(outer(chunk / chunks_per_row_ % shape_.rows),
                                                emitter_.kernel().extents[operand_.outer]);
    const Index inner = first_element + chunk % chunks_per_row_ * per_chunk_;
    const std::string words =
        chunk_text(operand_elements(emitter_, operand_, batch, row.index, inner, per_chunk_, row.valid));
    emitter_.source().line("{} = {};", registers_[pass], words);
  }
}

void StagedTile::deposit() {
  Source& source = emitter_.source();
  const int chunks = shape_.rows * chunks_per_row_;
  const int quads = shape_.widens ? per_chunk_ / 4 : 1;
  for (int pass = 0; pass < registers_.size(); ++pass) {
    const std::string chunk = fmt::format("(thread + {})", pass * threads_);
    source.open((pass + 1) * threads_ > chunks ? fmt::format("if ({} < {})", chunk, chunks) : "");
    for (int quad = 0; quad < quads; ++quad) {
      const auto lane = [&](int i) {
        return unpack_text(dtype_, registers_[pass], kBytesInChunk, 4 * quad + i);
      };
      source.line("{0}[quotient({1}, {2}) * {3} + modulo({1}, {2}) * {4} + {5}] = {6};", array_, chunk,
                  chunks_per_row_, pitch(), quads, start_ + quad,
                  quads == 1 ? registers_[pass]
                             : fmt::format("as_words({}, {}, {}, {})", lane(0), lane(1), lane(2), lane(3)));
    }
    source.close();
  }
}

}  // namespace ingot::codegen
