/* Runs a program on zeros, and prints the shape and the first element of each output.
 *
 *   cc run_program.c $(pkg-config --cflags --libs ingot) -o run_program && ./run_program model.pte */
#include <ingot_c.h>
#include <stdio.h>
#include <stdlib.h>

static void check(ingot_status status) {
  if (status == INGOT_OK) return;
  fprintf(stderr, "%s\n", ingot_last_error());
  exit(1);
}

static ingot_tensor* zeros_for(const ingot_spec* spec) {
  size_t count = 1;
  for (size_t dim = 0; dim < spec->rank; ++dim) count *= (size_t)spec->shape[dim];
  void* memory = calloc(count, sizeof(double));
  const ingot_tensor_info view = {.data = memory, .device = "cpu", .shape = spec->shape, .rank = spec->rank, .dtype = spec->dtype};
  ingot_tensor* tensor = NULL;
  check(ingot_tensor_wrap(&view, free, memory, &tensor));
  return tensor;
}

static void print(const ingot_tensor* output) {
  ingot_tensor* on_host = NULL;
  ingot_tensor_info info;
  check(ingot_tensor_to(output, "cpu", &on_host));
  check(ingot_tensor_describe(on_host, &info));
  bool is_empty = false;
  printf("shape");
  for (size_t dim = 0; dim < info.rank; ++dim) {
    printf(" %lld", (long long)info.shape[dim]);
    is_empty |= info.shape[dim] == 0;
  }
  if (info.dtype == INGOT_FLOAT32 && !is_empty) printf(", starting with %g", *(const float*)info.data);
  printf("\n");
  ingot_tensor_release(on_host);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: run_program MODEL.pte\n");
    return 2;
  }
  ingot_program* program = NULL;
  ingot_method* method = NULL;
  check(ingot_program_load(argv[1], NULL, &program));
  check(ingot_method_create(program, NULL, NULL, &method));

  const ingot_spec* specs = NULL;
  size_t input_count = 0;
  size_t output_count = 0;
  check(ingot_method_outputs(method, &specs, &output_count));
  check(ingot_method_inputs(method, &specs, &input_count));
  ingot_tensor** tensors = calloc(input_count + output_count, sizeof(ingot_tensor*));
  for (size_t i = 0; i < input_count; ++i) tensors[i] = zeros_for(&specs[i]);

  check(ingot_method_run(method, tensors, input_count, tensors + input_count, output_count, NULL));
  for (size_t i = 0; i < output_count; ++i) print(tensors[input_count + i]);

  for (size_t i = 0; i < input_count + output_count; ++i) ingot_tensor_release(tensors[i]);
  free(tensors);
  ingot_method_release(method);
  ingot_program_release(program);
  return 0;
}
