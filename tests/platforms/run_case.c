/* Runs programs through the C interface, for run_corpus.py. Each line of standard input has, between tabs: a device, a
 * program, its method, a checkpoint of the inputs, one to write the outputs to, and any data files. */
#include <ingot_c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMostTensors = 64, kLongestLine = 8192 };

static void check(ingot_status status) {
  if (status == INGOT_OK) return;
  fprintf(stderr, "%s\n", ingot_last_error());
  exit(1);
}

static const char* next_field(char* line) { return strtok(line, "\t\r\n"); }

static void run_case(char* line, const char* const* names) {
  ingot_options* options = NULL;
  check(ingot_options_create(&options));
  check(ingot_options_set_device(options, next_field(line)));
  const char* path = next_field(NULL);
  const char* method_name = next_field(NULL);
  const char* input_path = next_field(NULL);
  const char* output_path = next_field(NULL);
  for (const char* data = next_field(NULL); data != NULL; data = next_field(NULL)) check(ingot_options_add_data_file(options, data));

  ingot_program* program = NULL;
  ingot_method* method = NULL;
  ingot_checkpoint* given = NULL;
  const ingot_spec* specs = NULL;
  size_t input_count = 0;
  size_t output_count = 0;
  check(ingot_program_load(path, options, &program));
  check(ingot_method_create(program, method_name, NULL, &method));
  check(ingot_method_inputs(method, &specs, &input_count));
  check(ingot_method_outputs(method, &specs, &output_count));
  check(ingot_checkpoint_open(input_path, &given));
  if (input_count + output_count > kMostTensors) abort();

  ingot_tensor* tensors[kMostTensors] = {NULL};
  ingot_event* event = NULL;
  for (size_t i = 0; i < input_count; ++i) check(ingot_checkpoint_load(given, names[i], "cpu", &tensors[i]));
  check(ingot_method_start(method, tensors, input_count, tensors + input_count, output_count, NULL, &event));
  check(ingot_event_wait(event));
  check(ingot_checkpoint_save(output_path, names, tensors + input_count, output_count));

  for (size_t i = 0; i < kMostTensors; ++i) ingot_tensor_release(tensors[i]);
  ingot_event_release(event);
  ingot_checkpoint_release(given);
  ingot_method_release(method);
  ingot_program_release(program);
  ingot_options_release(options);
}

int main(void) {
  static char numbers[kMostTensors][4];
  const char* names[kMostTensors];
  for (int i = 0; i < kMostTensors; ++i) {
    snprintf(numbers[i], sizeof(numbers[i]), "%d", i);
    names[i] = numbers[i];
  }
  static char line[kLongestLine];
  while (fgets(line, sizeof(line), stdin) != NULL) run_case(line, names);
  return 0;
}
