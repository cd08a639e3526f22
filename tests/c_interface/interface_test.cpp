#include <gmock/gmock.h>

#include <array>

#include "ingot_c.h"
#include "ingot_internal/errors.h"
#include "support/corpus.h"
#include "support/scratch.h"
#include "support/small_language_model.h"

namespace ingot::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

template <class Handle, ingot_status (*Release)(Handle*)>
struct Held {
  Held() = default;
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() { EXPECT_EQ(Release(handle), INGOT_OK); }
  Handle* handle = nullptr;
};
using HeldTensor = Held<ingot_tensor, ingot_tensor_release>;
using HeldProgram = Held<ingot_program, ingot_program_release>;
using HeldMethod = Held<ingot_method, ingot_method_release>;

void must(ingot_status status) { ASSERT_EQ(status, INGOT_OK) << ingot_last_error(); }

void expect_refusal(ingot_status status, const char* reason, ingot_status expected = INGOT_BAD_INPUT) {
  EXPECT_EQ(status, expected) << reason;
  EXPECT_THAT(ingot_last_error(), HasSubstr(reason));
}

void count_call(void* count) { ++*static_cast<int*>(count); }

std::vector<float> floats_of(const ingot_tensor* tensor) {
  HeldTensor host;
  ingot_tensor_info info{};
  must(ingot_tensor_to(tensor, "cpu", &host.handle));
  must(ingot_tensor_describe(host.handle, &info));
  const auto* first = static_cast<const float*>(info.data);
  return {first, first + element_count(Shape(info.shape, info.shape + info.rank))};
}

TEST(CLanguageModel, EncodesChatsAndGenerates) {
  Held<ingot_options, ingot_options_release> loading;
  Held<ingot_language_model, ingot_language_model_release> model;
  must(ingot_options_create(&loading.handle));
  must(ingot_options_set_device(loading.handle, "cpu"));
  must(ingot_language_model_load(small_model::path().c_str(), nullptr, loading.handle, &model.handle));

  std::size_t count = 0;
  must(ingot_language_model_encode(model.handle, small_model::kMessage, nullptr, 0, &count));
  std::vector<std::int32_t> ids(count);
  must(ingot_language_model_encode(model.handle, small_model::kMessage, ids.data(), ids.size(), &count));
  EXPECT_THAT(ids, ElementsAre(335, 71, 303));
  std::string decoded(20, ' ');
  must(ingot_language_model_decode(model.handle, ids.data(), ids.size(), decoded.data(), decoded.size(),
                                   &count));
  EXPECT_EQ(decoded.substr(0, count), small_model::kMessage);

  Held<ingot_generate_options, ingot_generate_options_release> options;
  Held<ingot_chat, ingot_chat_release> chat;
  Held<ingot_generation, ingot_generation_release> reply;
  must(ingot_generate_options_create(&options.handle));
  must(ingot_generate_options_set_max_tokens(options.handle, 12));
  must(ingot_chat_create(model.handle, nullptr, &chat.handle));
  must(ingot_chat_send(chat.handle, small_model::kMessage, options.handle, &reply.handle));
  std::string text;
  for (const char* piece = ""; piece != nullptr; must(ingot_generation_next(reply.handle, &piece, nullptr)))
    text += piece;
  EXPECT_EQ(text, small_model::kReplyText);
  const std::int32_t* made = nullptr;
  ingot_stop_reason reason = INGOT_STOP_NONE;
  must(ingot_generation_ids(reply.handle, &made, &count));
  must(ingot_generation_stop_reason(reply.handle, &reason));
  EXPECT_EQ(std::vector(made, made + count), small_model::kReply);
  EXPECT_EQ(reason, INGOT_STOP_MAX_TOKENS);

  Held<ingot_generation, ingot_generation_release> refused;
  must(ingot_generate_options_set_top_p(options.handle, 2));
  expect_refusal(ingot_language_model_generate(model.handle, "a", options.handle, &refused.handle),
                 "top_p is 2");
  expect_refusal(ingot_generation_cancel(reinterpret_cast<ingot_generation*>(chat.handle)), "is a chat");
}

/// The program's `add` adds its input to a buffer that `forward` reads.
class CInterface : public ::testing::Test {
 protected:
  void SetUp() override {
    must(ingot_options_create(&options.handle));
    must(ingot_options_set_device(options.handle, "cpu"));
    must(ingot_program_load(test.model().c_str(), options.handle, &program.handle));
    must(ingot_method_create(program.handle, nullptr, nullptr, &forward.handle));
    must(ingot_tensor_wrap(&view, nullptr, nullptr, &x.handle));
  }

  const ProgramCase test = frozen_case("ingot/v2");
  const Tensor input = test.inputs()[0];
  ingot_tensor_info view{input.data(),         "cpu",        input.shape().data(), nullptr,
                         input.shape().size(), INGOT_FLOAT32};
  Held<ingot_options, ingot_options_release> options;
  HeldProgram program;
  HeldMethod forward;
  HeldTensor x;
  HeldTensor y;
};

TEST_F(CInterface, DescribesDevicesMethodsAndSpecs) {
  const ingot_device_info* devices = nullptr;
  const char* const* names = nullptr;
  const ingot_spec* specs = nullptr;
  const char* device = nullptr;
  std::size_t count = 0;
  must(ingot_list_devices(&devices, &count));
  EXPECT_STREQ(devices[count - 1].name, "cpu");
  must(ingot_program_device(program.handle, &device));
  EXPECT_STREQ(device, "cpu");
  must(ingot_program_method_names(program.handle, &names, &count));
  EXPECT_THAT(std::vector<std::string>(names, names + count), ::testing::IsSupersetOf({"add", "forward"}));
  must(ingot_method_inputs(forward.handle, &specs, &count));
  ASSERT_EQ(count, 1);
  EXPECT_EQ(Shape(specs->shape, specs->shape + specs->rank), input.shape());
  EXPECT_EQ(specs->dtype, INGOT_FLOAT32);
}

TEST_F(CInterface, NamesInputsAndOutputs) {
  HeldProgram named;
  HeldMethod method;
  must(ingot_options_set_seed(options.handle, 7));
  must(ingot_program_load(frozen_case("ingot/names").model().c_str(), options.handle, &named.handle));
  must(ingot_method_create(named.handle, nullptr, nullptr, &method.handle));
  const char* const* names = nullptr;
  std::size_t count = 0;
  must(ingot_method_input_names(method.handle, &names, &count));
  EXPECT_THAT(std::vector<std::string>(names, names + count), ::testing::ElementsAre("x", "scale"));
  must(ingot_method_output_names(method.handle, &names, &count));
  EXPECT_THAT(std::vector<std::string>(names, names + count), ::testing::ElementsAre("logits", "hidden.1"));
}

TEST_F(CInterface, StartsCallsOnSharedStateAndResetsIt) {
  HeldMethod add;
  must(ingot_program_prepare(program.handle));
  must(ingot_method_create(program.handle, "add", forward.handle, &add.handle));
  HeldTensor sum;
  Held<ingot_event, ingot_event_release> event;
  must(ingot_method_start(add.handle, &x.handle, 1, &sum.handle, 1, nullptr, &event.handle));
  must(ingot_event_wait(event.handle));
  bool is_done = false;
  must(ingot_event_is_done(event.handle, &is_done));
  EXPECT_TRUE(is_done);
  must(ingot_method_run(forward.handle, &x.handle, 1, &y.handle, 1, nullptr));
  EXPECT_THAT(floats_of(y.handle), ElementsAre(21, 42, 63, 84));

  // Into the caller's memory this time.
  std::array<float, 4> mine{};
  HeldTensor place;
  view.data = mine.data();
  must(ingot_tensor_wrap(&view, nullptr, nullptr, &place.handle));
  must(ingot_method_reset_state(add.handle));
  must(ingot_method_run(forward.handle, &x.handle, 1, &place.handle, 1, nullptr));
  EXPECT_THAT(mine, ::testing::ElementsAreArray(static_cast<const float*>(test.expected()[0].data()), 4));
}

TEST_F(CInterface, FreesBorrowedMemoryOnceAndOnlyAfterSuccess) {
  const std::string bytes = file_content(test.model());
  int freed = 0;
  ingot_program* borrowed = nullptr;
  expect_refusal(ingot_program_load_memory(bytes.data(), 40, count_call, &freed, options.handle, &borrowed),
                 "ingot_program_load_memory: ");
  EXPECT_EQ(borrowed, nullptr);
  must(ingot_program_load_memory(bytes.data(), bytes.size(), count_call, &freed, options.handle, &borrowed));
  must(ingot_program_release(borrowed));
  EXPECT_EQ(freed, 1);

  ingot_tensor* tensor = nullptr;
  DLManagedTensorVersioned* shared = nullptr;
  must(ingot_tensor_wrap(&view, count_call, &freed, &tensor));
  must(ingot_tensor_to_dlpack(tensor, &shared));
  must(ingot_tensor_release(tensor));
  must(ingot_tensor_from_dlpack(shared, &tensor));
  EXPECT_EQ(floats_of(tensor), floats_of(x.handle));
  EXPECT_EQ(freed, 1);
  must(ingot_tensor_release(tensor));
  EXPECT_EQ(freed, 2);
}

TEST_F(CInterface, SavesAndLoadsCheckpoints) {
  const ScratchFolder folder;
  const std::string path = folder.path("größe.safetensors");
  const std::array names{"x", "x"};
  const std::array tensors{x.handle, x.handle};
  expect_refusal(ingot_checkpoint_save(path.c_str(), names.data(), tensors.data(), 2),
                 "two tensors are named 'x'");
  must(ingot_checkpoint_save(path.c_str(), names.data(), tensors.data(), 1));
  Held<ingot_checkpoint, ingot_checkpoint_release> file;
  must(ingot_checkpoint_open(path.c_str(), &file.handle));
  const char* const* found = nullptr;
  std::size_t count = 0;
  must(ingot_checkpoint_names(file.handle, &found, &count));
  ASSERT_EQ(count, 1);
  must(ingot_checkpoint_load(file.handle, found[0], "cpu", &y.handle));
  EXPECT_EQ(floats_of(y.handle), floats_of(x.handle));
}

TEST_F(CInterface, PassesNoticesOn) {
  std::string heard;
  must(ingot_set_notice_handler(
      [](const char* message, void* text) { *static_cast<std::string*>(text) += message; }, &heard));
  notice("a word");
  must(ingot_set_notice_handler(nullptr, nullptr));
  EXPECT_EQ(heard, "a word");
}

TEST_F(CInterface, NamesWhatIsWrong) {
  auto* const mistaken = reinterpret_cast<ingot_tensor*>(program.handle);
  expect_refusal(ingot_method_run(forward.handle, &mistaken, 1, &y.handle, 1, nullptr),
                 "an input is a program, but must be a tensor");
  expect_refusal(ingot_tensor_release(mistaken), "must be a tensor");
  expect_refusal(ingot_method_run(forward.handle, &y.handle, 1, &y.handle, 1, nullptr), "an input is null");
  expect_refusal(ingot_method_run(forward.handle, nullptr, 0, &y.handle, 1, nullptr), "but was given 0");
  expect_refusal(ingot_method_run(forward.handle, &x.handle, 1, nullptr, 0, nullptr), "room for 0");
  expect_refusal(ingot_options_set_device(options.handle, "cuda:4096"), "", INGOT_DEVICE_FAILURE);
  expect_refusal(ingot_options_set_precision(options.handle, "fp7"), "fp7");

  const std::array<int64_t, 2> huge{int64_t{1} << 40, int64_t{1} << 40};
  const int64_t negative = -1;
  expect_refusal(ingot_tensor_empty(99, nullptr, 0, "cpu", &y.handle), "99 is not the number of a dtype");
  expect_refusal(ingot_tensor_empty(INGOT_INT8, huge.data(), 2, "cpu", &y.handle), "2^48");
  expect_refusal(ingot_tensor_empty(INGOT_INT8, huge.data(), SIZE_MAX, "cpu", &y.handle), "rank");
  view = {input.data(), "cpu", huge.data(), huge.data(), 1, INGOT_FLOAT32};
  expect_refusal(ingot_tensor_wrap(&view, nullptr, nullptr, &y.handle), "reach past all memory");
  view.strides = &negative;
  expect_refusal(ingot_tensor_wrap(&view, nullptr, nullptr, &y.handle), "negative");
  EXPECT_EQ(y.handle, nullptr);
}

}  // namespace
}  // namespace ingot::testing
