#include "handles.h"

using namespace ingot::c;

namespace {

std::vector<ingot_spec> specs_of(const std::vector<ingot::TensorSpec>& specs) {
  std::vector<ingot_spec> described;
  described.reserve(specs.size());
  for (const ingot::TensorSpec& spec : specs)
    described.push_back({spec.shape.data(), spec.shape.size(), static_cast<ingot_dtype>(spec.dtype),
                         spec.dynamic, spec.is_number});
  return described;
}

std::vector<std::string> names_of(const std::vector<ingot::TensorSpec>& specs) {
  std::vector<std::string> names;
  names.reserve(specs.size());
  for (const ingot::TensorSpec& spec : specs) names.push_back(spec.name);
  return names;
}

}  // namespace

struct ingot_program {
  static constexpr Kind kKind = Kind::Program;
  explicit ingot_program(ingot::Program loaded) : program(std::move(loaded)) {}
  Kind kind = kKind;
  ingot::Program program;
  Names method_names{program.method_names()};
};

struct ingot_method {
  static constexpr Kind kKind = Kind::Method;
  explicit ingot_method(ingot::Method made) : method(std::move(made)) {}
  Kind kind = kKind;
  ingot::Method method;
  std::vector<ingot_spec> inputs = specs_of(method.inputs());
  std::vector<ingot_spec> outputs = specs_of(method.outputs());
  Names input_names{names_of(method.inputs())};
  Names output_names{names_of(method.outputs())};
};

struct ingot_event {
  static constexpr Kind kKind = Kind::Event;
  Kind kind = kKind;
  ingot::Event event;
};

namespace {

/// Makes the new handles first, so that nothing fails once the call has changed the method's state.
template <class Call>
void call_with(ingot_method* handle, std::span<ingot_tensor* const> inputs, std::span<ingot_tensor*> outputs,
               const Call& call) {
  ingot::Method& method = checked(handle, "method").method;
  if (outputs.size() != method.outputs().size())
    ingot::fail("{} has {} outputs, but there is room for {}", method.name(), method.outputs().size(),
                outputs.size());
  std::vector<ingot::Tensor> arguments;
  for (const ingot_tensor* input : inputs) arguments.push_back(checked(input, "an input").tensor);
  std::vector<ingot::Tensor> results;
  std::vector<std::unique_ptr<ingot_tensor>> made;
  for (ingot_tensor* output : outputs) {
    results.push_back(output == nullptr ? ingot::Tensor() : checked(output, "an output").tensor);
    made.push_back(output == nullptr ? std::make_unique<ingot_tensor>() : nullptr);
  }
  call(method, arguments, results);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (made[i]) outputs[i] = made[i].release();
    outputs[i]->tensor = std::move(results[i]);
  }
}

}  // namespace

ingot::LoadOptions ingot::c::options_in(const ingot_options* options) {
  return options == nullptr ? ingot::LoadOptions() : checked(options, "options").options;
}

ingot_status ingot_options_create(ingot_options** options) {
  return guarded(__func__, [&] {
    ingot_options*& result = required(options, "options");
    result = new ingot_options;
  });
}

ingot_status ingot_options_set_device(ingot_options* options, const char* device) {
  return guarded(__func__, [&] {
    checked(options, "options").options.device = ingot::Device::open(text(device, "device"));
  });
}

ingot_status ingot_options_set_precision(ingot_options* options, const char* precision) {
  return guarded(__func__, [&] {
    checked(options, "options").options.precision = ingot::precision_from_name(text(precision, "precision"));
  });
}

ingot_status ingot_options_set_max_trips(ingot_options* options, int64_t trips) {
  return guarded(__func__, [&] { checked(options, "options").options.max_trips = trips; });
}

ingot_status ingot_options_set_seed(ingot_options* options, uint64_t seed) {
  return guarded(__func__, [&] { checked(options, "options").options.seed = seed; });
}

ingot_status ingot_options_add_data_file(ingot_options* options, const char* path) {
  return guarded(__func__,
                 [&] { checked(options, "options").options.data_files.push_back(text(path, "path")); });
}

ingot_status ingot_options_set_weight(ingot_options* options, const char* name, const ingot_tensor* weight) {
  return guarded(__func__, [&] {
    checked(options, "options")
        .options.weights.insert_or_assign(text(name, "name"), checked(weight, "weight").tensor);
  });
}

ingot_status ingot_options_release(ingot_options* options) { return release(__func__, options); }

ingot_status ingot_program_load(const char* path, const ingot_options* options, ingot_program** program) {
  return guarded(__func__, [&] {
    ingot_program*& result = required(program, "program");
    result = new ingot_program(ingot::Program::load(text(path, "path"), options_in(options)));
  });
}

ingot_status ingot_program_load_memory(const void* bytes, size_t size, ingot_free_function free_memory,
                                       void* context, const ingot_options* options, ingot_program** program) {
  return guarded(__func__, [&] {
    ingot_program*& result = required(program, "program");
    const auto loan = std::make_shared<Loan>();
    result = new ingot_program(ingot::Program::load(
        items(static_cast<const std::byte*>(bytes), size, "bytes"), loan, options_in(options)));
    loan->accept(free_memory, context);
  });
}

ingot_status ingot_program_device(const ingot_program* program, const char** device) {
  return guarded(__func__, [&] {
    required(device, "device") = checked(program, "program").program.device().name().c_str();
  });
}

ingot_status ingot_program_method_names(const ingot_program* program, const char* const** names,
                                        size_t* count) {
  return guarded(__func__,
                 [&] { give_list(checked(program, "program").method_names.pointers(), names, count); });
}

ingot_status ingot_program_prepare(const ingot_program* program) {
  return guarded(__func__, [&] { checked(program, "program").program.prepare(); });
}

ingot_status ingot_program_release(ingot_program* program) { return release(__func__, program); }

ingot_status ingot_method_create(const ingot_program* program, const char* name, const ingot_method* peer,
                                 ingot_method** method) {
  return guarded(__func__, [&] {
    ingot_method*& result = required(method, "method");
    const ingot::Program& owner = checked(program, "program").program;
    const std::string_view wanted = name == nullptr ? "" : name;
    result =
        new ingot_method(peer == nullptr ? owner.method(wanted)
                                         : owner.method_sharing_state(wanted, checked(peer, "peer").method));
  });
}

ingot_status ingot_method_inputs(const ingot_method* method, const ingot_spec** specs, size_t* count) {
  return guarded(__func__, [&] { give_list(checked(method, "method").inputs, specs, count); });
}

ingot_status ingot_method_outputs(const ingot_method* method, const ingot_spec** specs, size_t* count) {
  return guarded(__func__, [&] { give_list(checked(method, "method").outputs, specs, count); });
}

ingot_status ingot_method_input_names(const ingot_method* method, const char* const** names, size_t* count) {
  return guarded(__func__,
                 [&] { give_list(checked(method, "method").input_names.pointers(), names, count); });
}

ingot_status ingot_method_output_names(const ingot_method* method, const char* const** names, size_t* count) {
  return guarded(__func__,
                 [&] { give_list(checked(method, "method").output_names.pointers(), names, count); });
}

ingot_status ingot_method_run(ingot_method* method, ingot_tensor* const* inputs, size_t input_count,
                              ingot_tensor** outputs, size_t output_count, void* stream) {
  return guarded(__func__, [&] {
    call_with(method, items(inputs, input_count, "inputs"), items(outputs, output_count, "outputs"),
              [&](ingot::Method& own, const auto& arguments, auto& results) {
                own.run(arguments, results, stream);
              });
  });
}

ingot_status ingot_method_start(ingot_method* method, ingot_tensor* const* inputs, size_t input_count,
                                ingot_tensor** outputs, size_t output_count, void* stream,
                                ingot_event** event) {
  return guarded(__func__, [&] {
    ingot_event*& result = required(event, "event");
    auto made = std::make_unique<ingot_event>();
    call_with(method, items(inputs, input_count, "inputs"), items(outputs, output_count, "outputs"),
              [&](ingot::Method& own, const auto& arguments, auto& results) {
                made->event = own.start(arguments, results, stream);
              });
    result = made.release();
  });
}

ingot_status ingot_method_reset_state(ingot_method* method) {
  return guarded(__func__, [&] { checked(method, "method").method.reset_state(); });
}

ingot_status ingot_method_release(ingot_method* method) { return release(__func__, method); }

ingot_status ingot_event_is_done(const ingot_event* event, bool* is_done) {
  return guarded(__func__, [&] { required(is_done, "is_done") = checked(event, "event").event.is_done(); });
}

ingot_status ingot_event_wait(const ingot_event* event) {
  return guarded(__func__, [&] { checked(event, "event").event.wait(); });
}

ingot_status ingot_event_cancel(const ingot_event* event) {
  return guarded(__func__, [&] { checked(event, "event").event.cancel(); });
}

ingot_status ingot_event_release(ingot_event* event) { return release(__func__, event); }
