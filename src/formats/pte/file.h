#pragma once

#include <string>
#include <vector>

#include "formats/pte/listing.h"

namespace ingot::formats::pte {

/// Whether the bytes start like a program, plain or bundled.
bool is_program(Bytes bytes);
SharedBytes map_file(const std::string& path);

/// A .pte file: finds its methods and the bytes that they refer to.
class File {
 public:
  /// Looks inside a bundled program.
  explicit File(SharedBytes content);

  /// A copy for one pass over all methods, which then share an Allowance.
  File metered() const;

  std::size_t size() const { return content_.bytes.size(); }
  const std::vector<std::string>& method_names() const { return method_names_; }
  /// An empty name means "forward" or, if there is none, the first method.
  int find_method(std::string_view name) const;
  Listing listing(int method) const { return decode_listing(methods_[method].metered()); }
  std::vector<Delegate> delegates(int method) const { return decode_delegates(methods_[method].metered()); }
  /// The arena in which ExecuTorch's `share_mutable_buffers` puts the buffers of all methods, if it was used.
  std::optional<std::uint32_t> shared_arena() const;

  /// A constant, or the initial value of a mutable tensor.
  SharedBytes stored_bytes(const TensorValue& tensor) const;
  SharedBytes blob(const Delegate& delegate) const;

  const FlatTable& root() const { return root_; }
  const std::vector<Bytes>& segments() const { return segments_; }
  const std::shared_ptr<const void>& owner() const { return content_.owner; }

 private:
  Bytes from_segment(const FlatTable& offsets, const TensorValue& tensor) const;

  SharedBytes content_;
  FlatTable root_;
  std::vector<FlatTable> methods_;
  std::vector<std::string> method_names_;
  std::vector<FlatTable> inline_constants_;
  std::vector<FlatTable> inline_blobs_;
  std::vector<Bytes> segments_;
};

/// The segments that `tables` describe, in `file` from `base` on.
std::vector<Bytes> locate_segments(Bytes file, std::uint64_t base, const std::vector<FlatTable>& tables);

}  // namespace ingot::formats::pte
