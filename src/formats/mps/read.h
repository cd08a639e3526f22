#pragma once

#include <functional>
#include <optional>

#include "formats/common/bytes.h"
#include "formats/common/routine.h"

// The payload of an MPSBackend delegate, read as ordinary ATen calls.
namespace ingot::formats::mps {

/// By the first ExecuTorch release that wrote it. The first two number their nodes differently, unmarked.
enum class Layout : std::uint8_t { V02, V03, V04 };

/// The only layout in which the blob makes sense, if just one does.
std::optional<Layout> evident_layout(const SharedBytes& blob);

/// Refuses, with the reason, a blob that its exporter noticeably got wrong. `hint` is asked only if the blob
/// makes sense in two layouts and means something else in each.
Routine read(const SharedBytes& blob, const std::function<std::optional<Layout>()>& hint = {});

/// These two hold the arguments of a delegate call, its inputs and then its outputs, against the blob.
void check_argument_count(const ops::Function& blob, std::size_t count);
void check_argument(const ops::Function& blob, std::size_t position, const TensorType& type, bool dynamic);

}  // namespace ingot::formats::mps
