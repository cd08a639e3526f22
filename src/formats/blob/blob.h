#pragma once

#include <functional>
#include <string>
#include <vector>

#include "formats/common/bytes.h"
#include "formats/common/routine.h"

// The payload of an IngotBackend delegate; docs/blob-format.md describes it.
namespace ingot::formats::blob {

/// The type of a variable's bytes in the named data store.
TensorType stored_type(const ops::Variable& variable);

/// Gives the weight stored under `key`, of the variable's type or its stored type, or throws.
using FindWeight =
    std::function<std::shared_ptr<const ir::Weight>(const std::string& key, const ops::Variable& variable)>;

bool is_blob(Bytes bytes);

Routine read(const SharedBytes& blob, const FindWeight& find_weight);

/// `keys` is empty or has an entry for each variable. A variable with a key takes its value from the named
/// data store, where the caller puts its row-major bytes, and needs no `weight` here. Any other weight is
/// written into the blob.
std::vector<std::byte> write(const Routine& routine, const std::vector<std::string>& keys);

}  // namespace ingot::formats::blob
