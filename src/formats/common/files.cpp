#include "ingot_internal/files.h"

#include <algorithm>

#include "core/os.h"
#include "core/progress.h"

namespace ingot::formats {

void keep_if_pipe(const std::string& path) { os::MappedFile::keep_if_pipe(path); }

void write_file(const std::string& path, std::span<const std::byte> content) {
  constexpr std::size_t kPiece = std::size_t{1} << 26;
  Progress progress("writing", content.size(), Progress::Unit::Bytes);
  os::AtomicFile file(path);
  for (std::size_t done = 0; done < content.size(); done += kPiece, progress.advance(kPiece)) {
    file.write(content.subspan(done, std::min(kPiece, content.size() - done)));
  }
  file.commit();
}

}  // namespace ingot::formats
