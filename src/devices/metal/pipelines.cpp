#include "devices/metal/pipelines.h"

#include "core/fail.h"
#include "core/switches.h"
#include "devices/metal/printer.h"

namespace ingot::metal {
namespace {

Owned compile(Id device, const std::string& source, bool with_bfloat, Id* error) {
  using namespace mtl::compile_options;
  const Owned options =
      adopt(ns::object::kInitialise(ns::object::kAllocate(runtime().find_class("MTLCompileOptions"))));
  // The default is fast maths, which has neither infinities nor NaN.
  if (ns::object::kRespondsTo(options, kSetMathMode.selector())) {
    kSetMathMode(options, mtl::MathMode::Safe);
    kSetFunctions(options, mtl::MathFloatingPointFunctions::Precise);
  } else {
    kSetFastMath(options, false);
  }
  kSetLanguage(options, with_bfloat ? mtl::LanguageVersion::V3_1 : mtl::LanguageVersion::V3_0);
  return adopt(mtl::device::kNewLibrary(device, string_of(source), options.get(), error));
}

}  // namespace

bool has_bfloat(Id device) {
  // Metal's validation aborts on a language that it does not know. This one and that message came with macOS
  // 14 and iOS 17.
  return ns::object::kRespondsTo(device, mtl::device::kArchitecture.selector());
}

std::shared_ptr<const Pipeline> build_pipeline(Id device, const gpu::Source& source, bool with_bfloat) {
  if (source.parameters.size() > kMostParameters)
    fail_device("it has more than {} parameters", kMostParameters);
  const AutoreleasePool pool;
  const std::string text = fmt::format("{}// {}\n{}", kernel_prelude(), source.title, source.text);
  if (is_dumping()) dump(source.digest.hex() + ".metal", text);
  Id error = nullptr;
  const auto required = [&](Owned made) {
    if (!made) fail_device("Metal does not compile it: {}", text_of(ns::error::kDescription(error)));
    return made;
  };
  const Owned library = required(compile(device, text, with_bfloat, &error));
  const Owned function = required(adopt(mtl::library::kNewFunction(library, string_of(kKernelName))));
  auto pipeline = std::make_shared<Pipeline>();
  pipeline->handle = required(adopt(mtl::device::kNewPipeline(device, function.get(), &error)));
  pipeline->threads = source.geometry.threads;
  pipeline->shared_bytes = source.needs.shared_bytes;
  pipeline->parameters = source.parameters;

  if (const UInteger most = mtl::compute_pipeline_state::kMostThreads(pipeline->handle);
      most < pipeline->threads)
    fail_device("it takes so many registers that only {} of its {} threads fit", most, pipeline->threads);
  if (const UInteger lanes = mtl::compute_pipeline_state::kSubgroupSize(pipeline->handle);
      source.needs.subgroups && lanes != kSubgroupSize)
    fail_device("it was given SIMD-groups of {} threads", lanes);
  return pipeline;
}

}  // namespace ingot::metal
