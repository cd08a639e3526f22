#include "formats/mps/read.h"

#include <algorithm>

#include "formats/mps/translator.h"

namespace ingot::formats::mps {
namespace {

Routine read_as(const SharedBytes& blob, Layout layout) {
  Translator translator(blob, layout);
  for (const FlatTable& entry : translator.nodes()) translate_node(translator, entry);
  return std::move(translator).finish();
}

/// How many nodes make sense in this layout before one does not.
std::size_t sensible_prefix(const SharedBytes& blob, Layout layout) {
  Translator translator(blob, layout);
  std::size_t count = 0;
  try {
    for (; count < translator.nodes().size(); ++count) translate_node(translator, translator.nodes()[count]);
  } catch (const Error&) {
    return count;
  }
  return count;
}

}  // namespace

std::optional<Layout> evident_layout(const SharedBytes& blob) {
  if (has_header(blob.bytes)) return Layout::V04;
  // Where neither layout fits, the one that gets further gives the truer error.
  const std::size_t older = sensible_prefix(blob, Layout::V02);
  const std::size_t newer = sensible_prefix(blob, Layout::V03);
  if (older == newer) return std::nullopt;
  return older > newer ? Layout::V02 : Layout::V03;
}

Routine read(const SharedBytes& blob, const std::function<std::optional<Layout>()>& hint) {
  if (!has_magic(blob.bytes, 4, "MP00")) {
    fail(
        "this is not an MPS blob of ExecuTorch 0.2 or later; 0.1 stored a graph that only Apple's compiler "
        "reads");
  }
  if (const std::optional<Layout> layout = evident_layout(blob)) return read_as(blob, *layout);
  const std::vector<FlatTable> nodes = Translator(blob, Layout::V02).nodes();
  if (std::none_of(nodes.begin(), nodes.end(), depends_on_layout)) return read_as(blob, Layout::V02);
  if (const std::optional<Layout> layout = hint ? hint() : std::nullopt) return read_as(blob, *layout);
  Routine routine = read_as(blob, Layout::V02);
  notice(
      "an MPS delegate makes sense both as ExecuTorch 0.2 and as 0.3 wrote it, and their comparisons differ; "
      "it is read as 0.2, so check its outputs");
  return routine;
}

void check_argument_count(const ops::Function& blob, std::size_t count) {
  if (count == blob.inputs.size() + blob.outputs.size()) return;
  refuse_export(fmt::format(
      "it has {} inputs and {} outputs but is called with {} arguments, which happens with a tensor "
      "attribute that "
      "is neither parameter nor buffer, and with mutable buffers in a module that was lowered whole",
      blob.inputs.size(), blob.outputs.size(), count));
}

void check_argument(const ops::Function& blob, std::size_t position, const TensorType& type, bool dynamic) {
  if (dynamic) refuse_export("the program has dynamic shapes, which the delegate froze at their bounds");
  if (type.dtype == DType::Float64) refuse_export("it was given float64 tensors and labelled them float32");
  if (position >= blob.inputs.size()) return;
  const TensorType& taken = blob.variables[blob.inputs[position].index].type;
  if (type != taken) {
    fail("it takes {} as input {} but is given {}: the file is damaged", to_string(taken), position,
         to_string(type));
  }
}

}  // namespace ingot::formats::mps
