#include "formats/npy/npz.h"

#include <algorithm>
#include <deque>

#include "core/os.h"
#include "formats/checkpoint/zip.h"
#include "formats/npy/npy.h"
#include "ingot_internal/text.h"

namespace ingot::formats::npy {
namespace {

constexpr std::string_view kSuffix = ".npy";

}  // namespace

bool is_npz(Bytes file) {
  constexpr std::size_t kNameLengthAt = 26;
  constexpr std::size_t kNameAt = 30;
  if (!has_magic(file, 0, "PK\3\4") || file.size() < kNameAt) return false;
  return has_suffix(as_text(file).substr(kNameAt, number_at<std::uint16_t>(file, kNameLengthAt)), kSuffix);
}

std::vector<NamedArray> parse_arrays(Bytes file) {
  if (!has_magic(file, 0, "PK")) return {{"", parse(file)}};
  if (has_magic(file, 0, "PK\5\6")) fail("it holds no array");
  std::vector<checkpoint::Record> records;
  for (auto& [name, record] : checkpoint::read_zip({as_text(file), nullptr})) {
    if (!has_suffix(name, kSuffix)) {
      fail("this zip archive holds {}, so it is no .npz file; save the arrays with numpy.savez", name);
    }
    records.push_back(std::move(record));
  }
  std::sort(records.begin(), records.end(),
            [](const auto& a, const auto& b) { return a.stored.bytes.data() < b.stored.bytes.data(); });

  std::vector<NamedArray> arrays;
  for (const checkpoint::Record& record : records) {
    const std::string name = record.name.substr(0, record.name.size() - kSuffix.size());
    const checkpoint::Blob content = checkpoint::content_of(record);
    arrays.push_back(
        {name, in_context("array " + name, [&] { return parse(std::as_bytes(std::span(content.bytes))); })});
  }
  return arrays;
}

std::vector<NamedArray> load_arrays(const std::string& path) {
  const auto file = os::MappedFile::open(path);
  return in_context(path, [&] { return parse_arrays(file->bytes()); });
}

bool is_npz_file(const std::string& path) {
  return !os::is_directory(path) && is_npz(os::MappedFile::open(path)->bytes());
}

void save_arrays(const std::string& folder, std::span<const NamedArray> arrays) {
  os::create_directories(folder);
  std::deque<os::AtomicFile> files;
  for (const auto& [name, tensor] : arrays) {
    const std::string start = header(tensor.dtype(), tensor.shape());
    os::AtomicFile& file = files.emplace_back(fmt::format("{}/{}.npy", folder, name));
    file.write(std::as_bytes(std::span(start.data(), start.size())));
    file.write({static_cast<const std::byte*>(tensor.data()), tensor.byte_count()});
  }
  for (os::AtomicFile& file : files) file.commit();
}

}  // namespace ingot::formats::npy
