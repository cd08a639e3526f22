#include "formats/pte/file.h"

#include <algorithm>

#include "core/os.h"
#include "formats/pte/bundle.h"
#include "formats/pte/slots.h"
#include "ingot_internal/files.h"

namespace ingot::formats::pte {
namespace {

/// It has no mark. It begins with protobuf's field 1, a small version, and a text or a message follows.
bool is_onnx(Bytes bytes) {
  constexpr std::string_view kFieldsWithLength = "\x12\x1a\x22\x32\x3a\x42";
  const std::string_view text = as_text(bytes);
  return text.size() > 2 && text[0] == '\x08' && text[1] > 0 && text[1] < 32 &&
         kFieldsWithLength.find(text[2]) != std::string_view::npos;
}

/// By the name of a member, in the directory at the archive's end.
bool is_pt2_archive(Bytes bytes) {
  constexpr std::size_t kSearched = 1 << 20;
  const std::string_view end = as_text(bytes.last(std::min(bytes.size(), kSearched)));
  return has_magic(bytes, 0, "PK") &&
         (end.find("archive_format") != std::string_view::npos ||
          end.find("serialized_exported_program.json") != std::string_view::npos);
}

[[noreturn]] void refuse_other_file(Bytes bytes) {
  if (bytes.empty()) fail("the file is empty");
  if (has_magic(bytes, 4, "FT01")) fail("this is a data file (.ptd); give it beside its program");
  if (has_magic(bytes, 0, "version https://git-lfs")) fail("this is a Git LFS pointer; run `git lfs pull`");
  if (has_magic(bytes, 0, "GGUF")) {
    fail(
        "this is a GGUF file, which holds weights and no program; load the model in PyTorch, and export it "
        "with ingot.export");
  }
  if (is_onnx(bytes))
    fail("this is an ONNX file; export the PyTorch model that it came from with ingot.export");
  if (is_pt2_archive(bytes)) {
    fail(
        "this is a .pt2 archive, such as torch.export.save writes; `ingot export FILE model.pte` makes a "
        "program of it");
  }
  if (has_magic(bytes, 0, "PK")) {
    fail("this is a zip archive, such as torch.save writes, and not a program; export the model to a .pte");
  }
  fail("this is not an ExecuTorch program: bytes 4 to 7 are not \"ET12\"");
}

}  // namespace

bool is_program(Bytes bytes) { return has_magic(bytes, 4, "ET12") || is_bundle(bytes); }

bool is_program_file(const std::string& path) { return is_program(map_file(path).bytes); }

SharedBytes map_file(const std::string& path) {
  const auto file = os::MappedFile::open(path);
  return {file->bytes(), file};
}

std::vector<Bytes> locate_segments(Bytes file, std::uint64_t base, const std::vector<FlatTable>& tables) {
  std::vector<Bytes> segments;
  for (const FlatTable& table : tables) {
    const auto size = table.get<std::uint64_t>(slot::segment::Size);
    if (size == 0) {  // it may lie past the end
      segments.emplace_back();
      continue;
    }
    std::uint64_t start = 0;
    if (base == 0 || __builtin_add_overflow(base, table.get<std::uint64_t>(slot::segment::Offset), &start)) {
      fail("segment {} has no valid offset: the file is damaged", segments.size());
    }
    segments.push_back(part_of(file, start, size, fmt::format("segment {}", segments.size())));
  }
  return segments;
}

File::File(SharedBytes content) : content_(std::move(content)) {
  if (is_bundle(content_.bytes)) content_.bytes = bundled_program(content_.bytes);
  const Bytes bytes = content_.bytes;
  if (!has_magic(bytes, 4, "ET12")) refuse_other_file(bytes);

  const bool has_header = has_magic(bytes, 8, "eh00");
  root_ = FlatTable::root(has_header ? part_of(bytes, 0, number_at<std::uint64_t>(bytes, 16), "the program")
                                     : bytes);
  if (const auto version = root_.get<std::uint32_t>(slot::program::Version); version != 0) {
    fail_unsupported("the program has format version {}, which is newer than this Ingot", version);
  }
  segments_ = locate_segments(bytes, has_header ? number_at<std::uint64_t>(bytes, 24) : 0,
                              root_.tables(slot::program::Segments));
  inline_constants_ = root_.tables(slot::program::InlineConstants);
  inline_blobs_ = root_.tables(slot::program::InlineBlobs);
  methods_ = root_.tables(slot::program::Methods);
  if (methods_.empty()) fail("the program has no methods");
  for (const FlatTable& method : root_.metered().tables(slot::program::Methods)) {
    method_names_.emplace_back(method.text(slot::method::Name));
  }
}

File File::metered() const {
  File copy = *this;
  copy.methods_ = root_.metered().tables(slot::program::Methods);
  return copy;
}

int File::find_method(std::string_view name) const {
  const auto found = std::find(method_names_.begin(), method_names_.end(), name.empty() ? "forward" : name);
  if (found != method_names_.end()) return static_cast<int>(found - method_names_.begin());
  if (name.empty()) return 0;
  std::string known;
  for (const std::string& other : method_names_) known += (known.empty() ? "" : ", ") + other;
  fail("there is no method \"{}\"; the program has {}", name, known);
}

// No field says so. The option gives every method a last arena, after that of its activations, of one size.
std::optional<std::uint32_t> File::shared_arena() const {
  constexpr std::uint32_t kArena = 2;
  const auto size_in = [](const FlatTable& method) {
    const std::vector<int64_t> sizes = method.numbers<int64_t>(slot::method::ArenaSizes);
    return sizes.size() == kArena + 1 ? sizes[kArena] : 0;
  };
  std::vector<int64_t> sizes;
  for (const FlatTable& method : methods_) {
    // The methods that only return a constant are not planned at all.
    if (const int64_t size = size_in(method); size > 0) sizes.push_back(size);
  }
  const bool is_shared = sizes.size() > 1 && std::equal(sizes.begin() + 1, sizes.end(), sizes.begin());
  return is_shared ? std::optional(kArena) : std::nullopt;
}

Bytes File::from_segment(const FlatTable& offsets, const TensorValue& tensor) const {
  const Bytes segment = checked_at(segments_, offsets.get<std::uint32_t>(slot::offsets::Segment), "segment");
  constexpr std::size_t kWidth = sizeof(std::uint64_t);
  const Bytes entry = part_of(offsets.vector(slot::offsets::Offsets, kWidth), tensor.data_index * kWidth,
                              kWidth, "an offset");
  return part_of(segment, number_at<std::uint64_t>(entry, 0), tensor.type.byte_count(), "a constant");
}

SharedBytes File::stored_bytes(const TensorValue& tensor) const {
  if (tensor.place) {
    const std::vector<FlatTable> tables = root_.tables(slot::program::MutableOffsets);
    return {from_segment(checked_at(tables, tensor.mutable_segment, "mutable segment"), tensor), owner()};
  }
  const FlatTable offsets = root_.table(slot::program::ConstantOffsets);
  if (!offsets.vector(slot::offsets::Offsets, sizeof(std::uint64_t)).empty()) {
    return {from_segment(offsets, tensor), owner()};
  }
  const Bytes stored =
      checked_at(inline_constants_, tensor.data_index, "constant").vector(slot::box::Content);
  return {part_of(stored, 0, tensor.type.byte_count(), "a constant"), owner()};
}

SharedBytes File::blob(const Delegate& delegate) const {
  if (delegate.in_segment) return {checked_at(segments_, delegate.index, "segment"), owner()};
  return {checked_at(inline_blobs_, delegate.index, "delegate blob").vector(slot::box::Content), owner()};
}

}  // namespace ingot::formats::pte
