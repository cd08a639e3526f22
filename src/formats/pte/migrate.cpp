#include "formats/pte/migrate.h"

#include <algorithm>
#include <array>
#include <deque>
#include <set>

#include "formats/blob/blob.h"
#include "formats/pte/bundle.h"
#include "formats/pte/copy.h"
#include "formats/pte/delegates.h"
#include "formats/pte/slots.h"

namespace ingot::formats::pte {
namespace {

using Object = FlatWriter::Object;

constexpr int64_t kSegmentAlignment = 128;
constexpr int64_t kDataAlignment = 16;
/// A smaller weight costs less inside the blob than as a segment.
constexpr std::size_t kSmallestNamedWeight = 256;

void append_aligned(std::vector<std::byte>& bytes, Bytes more, int64_t alignment) {
  bytes.resize(round_up(std::ssize(bytes), alignment));
  bytes.insert(bytes.end(), more.begin(), more.end());
}

template <class T>
void put_number(std::vector<std::byte>& bytes, std::size_t offset, T value) {
  std::memcpy(bytes.data() + offset, &value, sizeof(T));
}

class Migration {
 public:
  Migration(const SharedBytes& content, bool with_xnnpack)
      : with_xnnpack_(with_xnnpack),
        file_(File(content).metered()),
        segments_(file_.segments()),
        copied_(content.bytes.size()) {
    for (const Bytes segment : segments_) copied_.spend(segment.size());
    for (const FlatTable& blob : file_.root().tables(slot::program::InlineBlobs)) {
      copied_.spend(inline_blobs_.emplace_back(blob.vector(slot::box::Content)).size());
    }
    for (const FlatTable& entry : file_.root().tables(slot::program::NamedData)) {
      keys_.emplace(entry.text(slot::named::Key));
      named_data_.push_back(copy_table(writer_, TableKind::NamedData, entry));
    }
  }

  std::vector<std::byte> run() && {
    const std::vector<FlatTable> old_methods = file_.root().tables(slot::program::Methods);
    std::vector<Object> methods(old_methods.size());
    for (int i = 0; i < std::ssize(methods); ++i) {
      methods[i] =
          in_context("method " + file_.method_names()[i], [&] { return migrate_method(i, old_methods[i]); });
    }
    if (converted_.empty()) fail("{}; nothing was written", why_nothing_changes());
    Replacements replacements{{slot::program::Methods, writer_.tables(methods)},
                              {slot::program::NamedData, writer_.tables(named_data_)},
                              {slot::program::InlineBlobs, write_inline_blobs()}};
    move_inline_constants(replacements);
    replacements[slot::program::Segments] = write_segment_table();
    return assemble(
        writer_.finish(copy_table(writer_, TableKind::Program, file_.root(), replacements), "ET12"));
  }

 private:
  std::string why_nothing_changes() const {
    if (has_xnnpack_delegate_)
      return "it has no MPS delegate, and its XNNPACK delegates are kept without --xnnpack";
    if (has_ingot_delegate_) return "it is already migrated: its delegates are Ingot's";
    return fmt::format("it has no MPS {}delegate, so there is nothing to migrate",
                       with_xnnpack_ ? "or XNNPACK " : "");
  }

  Object migrate_method(int index, const FlatTable& method) {
    const Listing listing = file_.listing(index);
    const std::vector<FlatTable> tables = method.tables(slot::method::Delegates);
    const std::vector<Calls> calls = calls_by_delegate(listing);
    std::vector<Object> delegates;
    for (int i = 0; i < std::ssize(tables); ++i) {
      has_ingot_delegate_ |= holds_ingot_blob(file_, listing.delegates[i]);
      Replacements replacements;
      has_xnnpack_delegate_ |= listing.delegates[i].backend == kXnnpackBackend;
      if (!calls[i].empty() && is_migrated(file_, listing.delegates[i], with_xnnpack_)) {
        for (const Instruction* call : calls[i])
          in_context(fmt::format("delegate {}", i), [&] { convert(listing, *call); });
        replacements = {{slot::delegate::Backend, writer_.text(kIngotBackend)},
                        {slot::delegate::Specs, writer_.tables({})}};
      }
      delegates.push_back(copy_table(writer_, TableKind::Delegate, tables[i], replacements));
    }
    return copy_table(writer_, TableKind::Method, method,
                      {{slot::method::Delegates, writer_.tables(delegates)}});
  }

  /// The new blob takes the old one's place, inline or in its segment.
  void convert(const Listing& listing, const Instruction& call) {
    const Delegate& delegate = listing.delegates[call.subject];
    // Weights that have a key stay where they are, which may be in a data file.
    const blob::FindWeight leave = [](const std::string& /*key*/, const ops::Variable& /*variable*/) {
      return nullptr;
    };
    auto [routine, keys] = delegate.backend == kXnnpackBackend
                               ? read_xnnpack_delegate(file_, listing, call, leave)
                               : xnnpack::Graph{read_delegate(file_, listing, call, leave)};
    keys.resize(routine.function.variables.size());
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const ops::Variable& variable = routine.function.variables[i];
      if (variable.weight && variable.type.byte_count() >= kSmallestNamedWeight)
        keys[i] = store_weight({variable.weight->bytes, variable.type.byte_count()});
    }
    std::vector<std::byte> blob = blob::write(routine, keys);
    copied_.spend(blob.size());
    Bytes& place = (delegate.in_segment ? segments_ : inline_blobs_)[delegate.index];
    if (converted_.emplace(delegate.in_segment, delegate.index).second) {
      place = made_.emplace_back(std::move(blob));
    } else if (!std::equal(blob.begin(), blob.end(), place.begin(), place.end())) {
      fail_unsupported("it shares its graph with a call whose tensors have other sizes or layouts");
    }
  }

  /// The key comes from the content, so a parameter that was copied into several delegates is stored once.
  std::string store_weight(Bytes bytes) {
    std::string key = "ingot:" + Digest::of(bytes.data(), bytes.size()).hex();
    if (keys_.insert(key).second) {
      named_data_.push_back(
          writer_.table({{slot::named::Key, writer_.text(key)}, {slot::named::Segment, add_segment(bytes)}}));
    }
    return key;
  }

  std::uint32_t add_segment(Bytes bytes) {
    copied_.spend(bytes.size());
    segments_.push_back(bytes);
    return segments_.size() - 1;
  }

  Object write_inline_blobs() {
    std::vector<Object> tables;
    tables.reserve(inline_blobs_.size());
    for (const Bytes blob : inline_blobs_) {
      tables.push_back(writer_.table({{slot::box::Content, writer_.vector(blob, 1, kDataAlignment)}}));
    }
    return writer_.tables(tables);
  }

  /// Current ExecuTorch runtimes read constants only from a segment.
  void move_inline_constants(Replacements& replacements) {
    const FlatTable old_offsets = file_.root().table(slot::program::ConstantOffsets);
    if (!old_offsets.vector(slot::offsets::Offsets, sizeof(std::uint64_t)).empty()) return;
    std::vector<std::byte>& segment = made_.emplace_back();
    std::vector<std::uint64_t> offsets;
    for (const FlatTable& constant : file_.root().tables(slot::program::InlineConstants)) {
      offsets.push_back(round_up(std::ssize(segment), kDataAlignment));
      const Bytes bytes = constant.vector(slot::box::Content);
      copied_.spend(bytes.size());
      append_aligned(segment, bytes, kDataAlignment);
    }
    if (offsets.empty()) offsets.push_back(0);  // for the index that means "none"
    replacements[slot::program::InlineConstants] = writer_.tables({});
    replacements[slot::program::ConstantOffsets] = writer_.table(
        {{slot::offsets::Segment, add_segment(segment)}, {slot::offsets::Offsets, writer_.numbers(offsets)}});
  }

  Object write_segment_table() {
    std::vector<Object> tables;
    for (const Bytes segment : segments_) {
      const int64_t offset = round_up(segment_bytes_, kSegmentAlignment);
      tables.push_back(writer_.table(
          {{slot::segment::Offset, offset}, {slot::segment::Size, std::uint64_t{segment.size()}}}));
      segment_bytes_ = offset + std::ssize(segment);
    }
    return writer_.tables(tables);
  }

  /// Puts the extended header after the identifier, and the segments after the flatbuffer.
  std::vector<std::byte> assemble(std::vector<std::byte> bytes) const {
    constexpr std::uint32_t kHeaderSize = 32;
    bytes.insert(bytes.begin() + 8, kHeaderSize, std::byte{0});
    const int64_t base = round_up(std::ssize(bytes), kSegmentAlignment);
    put_number(bytes, 0, number_at<std::uint32_t>(bytes, 0) + kHeaderSize);
    put_number(bytes, 8, std::array{'e', 'h', '0', '0'});
    put_number(bytes, 12, kHeaderSize);
    put_number<std::uint64_t>(bytes, 16, bytes.size());
    put_number(bytes, 24, base);
    put_number(bytes, 32, segment_bytes_);
    bytes.reserve(base + segment_bytes_);
    for (const Bytes segment : segments_) append_aligned(bytes, segment, kSegmentAlignment);
    return bytes;
  }

  bool with_xnnpack_;
  File file_;
  FlatWriter writer_;
  std::vector<Bytes> segments_;
  /// Parts that overlap in the file are apart in the result.
  Allowance copied_;
  int64_t segment_bytes_ = 0;
  std::vector<Bytes> inline_blobs_;
  std::vector<Object> named_data_;
  std::set<std::string> keys_;
  std::set<std::pair<bool, std::uint32_t>> converted_;
  bool has_ingot_delegate_ = false;
  bool has_xnnpack_delegate_ = false;
  /// Owns the new blobs and segments.
  std::deque<std::vector<std::byte>> made_;
};

}  // namespace

bool is_migrated(const File& file, const Delegate& delegate, bool with_xnnpack) {
  return holds_mps_blob(file, delegate) || (with_xnnpack && delegate.backend == kXnnpackBackend);
}

std::vector<std::byte> migrate(const SharedBytes& content, bool with_xnnpack) {
  std::vector<std::byte> program = Migration(content, with_xnnpack).run();
  if (!is_bundle(content.bytes)) return program;
  FlatWriter writer;
  const Replacements replacements{{slot::bundle::Program, writer.vector(program, 1, 32)}};
  return writer.finish(copy_table(writer, TableKind::Bundle, FlatTable::root(content.bytes), replacements),
                       "BP08");
}

}  // namespace ingot::formats::pte
