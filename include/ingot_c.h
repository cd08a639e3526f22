/* Ingot's C interface. docs/c.md describes it.
 *
 * A function that returns a status changes its out arguments only if that is INGOT_OK. Text is UTF-8. A
 * pointer may be null only where a comment says so. Each handle is given to its release function once, in any
 * order; null is ignored there. */
#ifndef INGOT_C_H
#define INGOT_C_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef INGOT_API
#define INGOT_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t ingot_status;
enum {
  INGOT_OK = 0,
  INGOT_BAD_INPUT = 1,
  INGOT_UNSUPPORTED = 2,
  /* The device is absent, out of memory or has failed. */
  INGOT_DEVICE_FAILURE = 3,
  INGOT_CANCELLED = 4
};

/* Numbered like PyTorch's ScalarType. Its other numbers can be held, copied, saved and loaded. */
typedef int32_t ingot_dtype;
enum {
  INGOT_UINT8 = 0,
  INGOT_INT8 = 1,
  INGOT_INT16 = 2,
  INGOT_INT32 = 3,
  INGOT_INT64 = 4,
  INGOT_FLOAT16 = 5,
  INGOT_FLOAT32 = 6,
  INGOT_FLOAT64 = 7,
  INGOT_BOOL = 11,
  INGOT_BFLOAT16 = 15
};

typedef struct ingot_tensor ingot_tensor;
typedef struct ingot_options ingot_options;
typedef struct ingot_program ingot_program;
typedef struct ingot_method ingot_method;
typedef struct ingot_event ingot_event;
typedef struct ingot_checkpoint ingot_checkpoint;
typedef struct ingot_language_model ingot_language_model;
typedef struct ingot_generate_options ingot_generate_options;
typedef struct ingot_generation ingot_generation;
typedef struct ingot_chat ingot_chat;
struct DLManagedTensorVersioned;

/* Called once, on any thread, when Ingot no longer needs the caller's memory. It is not called if the
 * function that it was given to fails. If it is null, the caller keeps the memory for as long as anything
 * uses it. */
typedef void (*ingot_free_function)(void* context);

/* The message of this thread's last failure, until its next one. */
INGOT_API const char* ingot_last_error(void);
/* Receives what a user should know but is no error. With null, notices go to standard error. */
INGOT_API ingot_status ingot_set_notice_handler(void (*handler)(const char* message, void* context),
                                                void* context);
/* Where compiled kernels and tuning results are kept. */
INGOT_API ingot_status ingot_set_cache_dir(const char* folder);

/* Devices go by name: "auto", "cpu", "cuda[:N]", "metal" or "vulkan[:N]". */

typedef struct ingot_device_info {
  const char* name;
  /* The hardware, or why it is not available. */
  const char* description;
  bool available;
} ingot_device_info;

/* The list lives until the process ends. */
INGOT_API ingot_status ingot_list_devices(const ingot_device_info** devices, size_t* count);

/* Tensors. Strides count elements, and a shape of rank 0 may be null. */

typedef struct ingot_tensor_info {
  /* A host pointer only on the CPU. */
  void* data;
  const char* device;
  const int64_t* shape;
  const int64_t* strides;
  size_t rank;
  ingot_dtype dtype;
} ingot_tensor_info;

/* Row-major and uninitialised. */
INGOT_API ingot_status ingot_tensor_empty(ingot_dtype dtype, const int64_t* shape, size_t rank,
                                          const char* device, ingot_tensor** tensor);
/* Views the caller's memory. Null strides mean row-major. */
INGOT_API ingot_status ingot_tensor_wrap(const ingot_tensor_info* view, ingot_free_function free_memory,
                                         void* context, ingot_tensor** tensor);
/* Views and retains an id<MTLBuffer> in shared storage, from `offset` bytes on. */
INGOT_API ingot_status ingot_tensor_wrap_metal(void* buffer, size_t offset, ingot_dtype dtype,
                                               const int64_t* shape, size_t rank, ingot_tensor** tensor);
INGOT_API ingot_status ingot_tensor_metal_buffer(const ingot_tensor* tensor, void** buffer, size_t* offset);
/* Takes over a tensor on the CPU or on CUDA, and calls its deleter when done with it. */
INGOT_API ingot_status ingot_tensor_from_dlpack(struct DLManagedTensorVersioned* given,
                                                ingot_tensor** tensor);
/* Shares a tensor on the CPU or on CUDA. The consumer calls the deleter. */
INGOT_API ingot_status ingot_tensor_to_dlpack(const ingot_tensor* tensor,
                                              struct DLManagedTensorVersioned** shared);
/* The pointers hold until the handle is released or is given as an output. */
INGOT_API ingot_status ingot_tensor_describe(const ingot_tensor* tensor, ingot_tensor_info* info);
/* A row-major tensor on `device`, which shares the memory if `tensor` already is that. */
INGOT_API ingot_status ingot_tensor_to(const ingot_tensor* tensor, const char* device, ingot_tensor** result);
/* Between tensors of one dtype and shape, on any devices. */
INGOT_API ingot_status ingot_tensor_copy(ingot_tensor* target, const ingot_tensor* source);
INGOT_API ingot_status ingot_tensor_release(ingot_tensor* tensor);

/* Options for loading a program. */

INGOT_API ingot_status ingot_options_create(ingot_options** options);
INGOT_API ingot_status ingot_options_set_device(ingot_options* options, const char* device);
/* "default", "fp32", "tf32", "fp16", "bf16" or "int8". */
INGOT_API ingot_status ingot_options_set_precision(ingot_options* options, const char* precision);
INGOT_API ingot_status ingot_options_set_max_trips(ingot_options* options, int64_t trips);
/* Chooses the sequence of random numbers. */
INGOT_API ingot_status ingot_options_set_seed(ingot_options* options, uint64_t seed);
/* A .ptd file of external weights. */
INGOT_API ingot_status ingot_options_add_data_file(ingot_options* options, const char* path);
/* Takes the place of the file's weight of that name. It is not copied, and must not change. */
INGOT_API ingot_status ingot_options_set_weight(ingot_options* options, const char* name,
                                                const ingot_tensor* weight);
INGOT_API ingot_status ingot_options_release(ingot_options* options);

/* Programs, which any thread may use. `options` may be null. */

INGOT_API ingot_status ingot_program_load(const char* path, const ingot_options* options,
                                          ingot_program** program);
/* Does not copy the bytes. */
INGOT_API ingot_status ingot_program_load_memory(const void* bytes, size_t size,
                                                 ingot_free_function free_memory, void* context,
                                                 const ingot_options* options, ingot_program** program);
INGOT_API ingot_status ingot_program_device(const ingot_program* program, const char** device);
/* The names live as long as the handle. */
INGOT_API ingot_status ingot_program_method_names(const ingot_program* program, const char* const** names,
                                                  size_t* count);
/* Compiles and tunes every method for all its shapes. */
INGOT_API ingot_status ingot_program_prepare(const ingot_program* program);
INGOT_API ingot_status ingot_program_release(ingot_program* program);

/* Methods, each with its state, for one thread at a time. */

typedef struct ingot_spec {
  const int64_t* shape;
  size_t rank;
  ingot_dtype dtype;
  /* The extents are upper bounds. */
  bool dynamic;
  /* It travels as a tensor of rank 0. */
  bool is_number;
} ingot_spec;

/* A null name means "forward" or, if there is none, the first method. Unless `peer` is null, the two have the
 * buffers that the file marks as shared in common. */
INGOT_API ingot_status ingot_method_create(const ingot_program* program, const char* name,
                                           const ingot_method* peer, ingot_method** method);
/* The specs live as long as the handle. */
INGOT_API ingot_status ingot_method_inputs(const ingot_method* method, const ingot_spec** specs,
                                           size_t* count);
INGOT_API ingot_status ingot_method_outputs(const ingot_method* method, const ingot_spec** specs,
                                            size_t* count);
/* One for each spec, and empty where the file does not say. They live as long as the handle. */
INGOT_API ingot_status ingot_method_input_names(const ingot_method* method, const char* const** names,
                                                size_t* count);
INGOT_API ingot_status ingot_method_output_names(const ingot_method* method, const char* const** names,
                                                 size_t* count);
/* A null entry of `outputs` becomes a new handle. Any other is written into if it has the right dtype and
 * shape, and else comes to stand for a new tensor. `stream` is null, a CUstream or an id<MTLCommandQueue>. */
INGOT_API ingot_status ingot_method_run(ingot_method* method, ingot_tensor* const* inputs, size_t input_count,
                                        ingot_tensor** outputs, size_t output_count, void* stream);
/* The same, but it does not wait. Calls that are started on one device run in that order. */
INGOT_API ingot_status ingot_method_start(ingot_method* method, ingot_tensor* const* inputs,
                                          size_t input_count, ingot_tensor** outputs, size_t output_count,
                                          void* stream, ingot_event** event);
INGOT_API ingot_status ingot_method_reset_state(ingot_method* method);
INGOT_API ingot_status ingot_method_release(ingot_method* method);

/* The end of a started call. Releasing it neither waits for the call nor stops it. */

INGOT_API ingot_status ingot_event_is_done(const ingot_event* event, bool* is_done);
/* Gives the call's status. */
INGOT_API ingot_status ingot_event_wait(const ingot_event* event);
INGOT_API ingot_status ingot_event_cancel(const ingot_event* event);
INGOT_API ingot_status ingot_event_release(ingot_event* event);

/* Language models, which any thread may use; see docs/language-models.md. Options may be null. */

/* `tokenizer_path` is null, or a tokenizer.json that stands in for the file's own. */
INGOT_API ingot_status ingot_language_model_load(const char* path, const char* tokenizer_path,
                                                 const ingot_options* options, ingot_language_model** model);
INGOT_API ingot_status ingot_language_model_context_length(const ingot_language_model* model,
                                                           int64_t* tokens);
/* These two give the count in any case, and write only if that is within the capacity. No zero is added. */
INGOT_API ingot_status ingot_language_model_encode(const ingot_language_model* model, const char* text,
                                                   int32_t* ids, size_t capacity, size_t* count);
INGOT_API ingot_status ingot_language_model_decode(const ingot_language_model* model, const int32_t* ids,
                                                   size_t id_count, char* bytes, size_t capacity,
                                                   size_t* count);
INGOT_API ingot_status ingot_language_model_generate(const ingot_language_model* model, const char* prompt,
                                                     const ingot_generate_options* options,
                                                     ingot_generation** generation);
INGOT_API ingot_status ingot_language_model_prepare(const ingot_language_model* model);
INGOT_API ingot_status ingot_language_model_release(ingot_language_model* model);

/* A conversation. One thread at a time may use it and its generations. `system` may be null. */
INGOT_API ingot_status ingot_chat_create(const ingot_language_model* model, const char* system,
                                         ingot_chat** chat);
INGOT_API ingot_status ingot_chat_send(ingot_chat* chat, const char* message,
                                       const ingot_generate_options* options, ingot_generation** generation);
INGOT_API ingot_status ingot_chat_release(ingot_chat* chat);

/* What is not set comes from the file. The values are checked when they are used. */
INGOT_API ingot_status ingot_generate_options_create(ingot_generate_options** options);
INGOT_API ingot_status ingot_generate_options_set_max_tokens(ingot_generate_options* options, int64_t value);
INGOT_API ingot_status ingot_generate_options_set_repetition_penalty(ingot_generate_options* options,
                                                                     double value);
INGOT_API ingot_status ingot_generate_options_set_temperature(ingot_generate_options* options, double value);
INGOT_API ingot_status ingot_generate_options_set_top_k(ingot_generate_options* options, int64_t value);
INGOT_API ingot_status ingot_generate_options_set_top_p(ingot_generate_options* options, double value);
INGOT_API ingot_status ingot_generate_options_set_min_p(ingot_generate_options* options, double value);
INGOT_API ingot_status ingot_generate_options_set_seed(ingot_generate_options* options, uint64_t value);
INGOT_API ingot_status ingot_generate_options_set_raw(ingot_generate_options* options, bool value);
INGOT_API ingot_status ingot_generate_options_add_stop(ingot_generate_options* options, const char* stop);
INGOT_API ingot_status ingot_generate_options_release(ingot_generate_options* options);

typedef int32_t ingot_stop_reason;
enum {
  INGOT_STOP_NONE = 0,
  INGOT_STOP_TOKEN = 1,
  INGOT_STOP_STRING = 2,
  INGOT_STOP_MAX_TOKENS = 3,
  INGOT_STOP_CONTEXT_FULL = 4,
  INGOT_STOP_CANCELLED = 5
};

/* The next piece of the text, or null at its end. It ends with a zero, and lives until the next call. `size`
 * may be null. */
INGOT_API ingot_status ingot_generation_next(ingot_generation* generation, const char** piece, size_t* size);
/* Any thread may call this one. */
INGOT_API ingot_status ingot_generation_cancel(ingot_generation* generation);
/* The tokens so far. They live until the next piece is asked for. */
INGOT_API ingot_status ingot_generation_ids(const ingot_generation* generation, const int32_t** ids,
                                            size_t* count);
INGOT_API ingot_status ingot_generation_stop_reason(const ingot_generation* generation,
                                                    ingot_stop_reason* reason);
INGOT_API ingot_status ingot_generation_release(ingot_generation* generation);

/* Checkpoints: files of torch.save, safetensors and folders of shards. */

INGOT_API ingot_status ingot_checkpoint_open(const char* path, ingot_checkpoint** checkpoint);
/* The names live as long as the handle. */
INGOT_API ingot_status ingot_checkpoint_names(const ingot_checkpoint* checkpoint, const char* const** names,
                                              size_t* count);
INGOT_API ingot_status ingot_checkpoint_load(const ingot_checkpoint* checkpoint, const char* name,
                                             const char* device, ingot_tensor** tensor);
INGOT_API ingot_status ingot_checkpoint_release(ingot_checkpoint* checkpoint);
/* The suffix of `path` chooses the format. The write is atomic. */
INGOT_API ingot_status ingot_checkpoint_save(const char* path, const char* const* names,
                                             ingot_tensor* const* tensors, size_t count);

#ifdef __cplusplus
}
#endif

#endif
