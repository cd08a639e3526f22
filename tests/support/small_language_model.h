#pragma once

#include <string>
#include <vector>

#include "ingot/tokenizer.h"
#include "support/paths.h"

// A frozen Llama of one layer with random weights, 384 tokens and a context of 640. The ids here are what
// `transformers` gives.
namespace ingot::testing::small_model {

inline std::string path() { return test_data_dir() + "/language/v1.pte"; }

inline constexpr const char* kMessage = "the Work";
inline const std::vector<TokenId> kPrompt{1, 87, 85, 270, 201, 335, 71,  303, 2,  201,
                                          1, 67, 85, 85,  288, 86,  306, 86,  201};
inline const std::vector<TokenId> kReply{82, 6, 65, 56, 333, 153, 333, 153, 333, 153, 333, 227};
inline constexpr const char* kReplyText = "p$_Vith\uFFFDith\uFFFDith\uFFFDith\uFFFD";

}  // namespace ingot::testing::small_model
