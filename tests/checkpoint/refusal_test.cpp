#include "checkpoint/helpers.h"
#include "core/os.h"
#include "formats/checkpoint/zip.h"

namespace ingot::checkpoint {
namespace {

std::string repeated(const std::string& text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

/// A float32 tensor over storage "0" of four elements. `view` is the pickled offset, shape and strides.
std::string pickled_tensor(const std::string& view) {
  return "ctorch._utils\n_rebuild_tensor\n((U\7storagectorch\nFloatStorage\nU\0010U\3cpuK\4tQ" + view + "tR";
}

class Refusal : public ::testing::Test {
 protected:
  std::string write_zip(const std::string& pickle, std::size_t storage_size = 16) {
    os::AtomicFile file(scratch_.path("a.pt"));
    ZipWriter zip(file);
    zip.add("data.pkl", "\x80\2" + pickle + ".");
    zip.add("data/0", std::string(storage_size, 'x'));
    zip.finish();
    file.commit(/*durable=*/false);
    return scratch_.path("a.pt");
  }

  std::string write_safetensors(const std::string& header, std::size_t data_size) {
    std::string bytes;
    append_field<std::uint64_t>(bytes, header.size());
    return scratch_.write("a.safetensors", bytes + header + std::string(data_size, 'x'));
  }

  ScratchFolder scratch_;
};

TEST_F(Refusal, ViewsMustStayInTheirStorage) {
  EXPECT_EQ(refusal_of(write_zip(pickled_tensor("K\1K\3\x85K\1\x85"))), "");
  EXPECT_THAT(refusal_of(write_zip(pickled_tensor("K\2K\3\x85K\1\x85"))), HasSubstr("outside its storage"));
  EXPECT_THAT(refusal_of(write_zip(pickled_tensor("K\1K\3\x85K\1\x85"), 12)), HasSubstr("truncated"));
}

TEST_F(Refusal, CallsStayData) {
  const File file = File::open(write_zip("cbuiltins\nprint\nU\2hi\x85R"));
  EXPECT_THAT(file.other_values(), ElementsAre("<builtins.print object>"));
}

TEST_F(Refusal, NestingHasALimit) {
  EXPECT_EQ(refusal_of(write_zip("N" + repeated("\x85", 1000))), "");
  EXPECT_THAT(refusal_of(write_zip("N" + repeated("\x85", 100'000))), HasSubstr("nesting"));
  EXPECT_THAT(refusal_of(write_safetensors("{\"a\":" + repeated("[", 100'000), 0)), HasSubstr("nesting"));
}

TEST_F(Refusal, SharedContainersCannotMultiplyPathsForEver) {
  const std::string doubling = repeated("2\x86", 60);
  EXPECT_EQ(refusal_of(write_zip("N" + doubling)), "");
  EXPECT_THAT(refusal_of(write_zip(pickled_tensor("K\1))") + doubling)), HasSubstr("limit"));
}

TEST_F(Refusal, OneValueCannotBeCopiedForEver) {
  const std::string text = "X\0\0\x10\0"s + std::string(1 << 20, 'a') + "q\1";
  EXPECT_THAT(refusal_of(write_zip(text + repeated("h\1h\1\x93", 1000))), HasSubstr("limit"));
}

TEST_F(Refusal, DecompressionHasALimit) {
  std::string bytes = file_content(write_zip("N"));
  const std::size_t entry = bytes.find("PK\1\2");
  bytes[entry + 10] = 8;
  bytes[entry + 27] = 0x7f;
  EXPECT_THAT(refusal_of(scratch_.write("a.pt", bytes)), HasSubstr("decompress"));
}

TEST_F(Refusal, SafetensorsMustCoverItsData) {
  const auto entry = [](const std::string& name, const std::string& offsets) {
    return "\"" + name + R"(":{"dtype":"F32","shape":[2],"data_offsets":)" + offsets + "}";
  };
  const std::string first = "{" + entry("a", "[0,8]");
  EXPECT_EQ(refusal_of(write_safetensors(first + "}", 8)), "");
  EXPECT_THAT(refusal_of(write_safetensors(first + "}", 9)), HasSubstr("no tensor"));
  EXPECT_THAT(refusal_of(write_safetensors(first + "," + entry("b", "[4,12]") + "}", 12)),
              HasSubstr("overlaps"));
  EXPECT_THAT(refusal_of(write_safetensors(first + "," + entry("b", "[9,17]") + "}", 17)), HasSubstr("gap"));
  EXPECT_THAT(refusal_of(write_safetensors("{" + entry("a", "[0,4]") + "}", 4)), HasSubstr("takes 8 bytes"));
}

TEST_F(Refusal, ShardsMustBeBesideTheirIndexAndComplete) {
  save({{"a", patterned(DType::Int8, {2})}}, scratch_.path("one.safetensors"));
  const auto folder_with_index = [&](const std::string& entries) {
    scratch_.write("model.safetensors.index.json", R"({"weight_map":{)" + entries + "}}");
    return scratch_.path();
  };
  EXPECT_EQ(File::open(folder_with_index(R"("a":"one.safetensors")")).format(), "sharded");
  EXPECT_THAT(refusal_of(folder_with_index(R"("b":"one.safetensors")")), HasSubstr("lacks b"));
  EXPECT_THAT(refusal_of(folder_with_index(R"("a":"sub/one.safetensors")")), HasSubstr("plain file name"));
  EXPECT_THAT(refusal_of(folder_with_index(R"("a":"model.safetensors.index.json")")), HasSubstr("shard"));
}

TEST_F(Refusal, OtherFormatsAreNamed) {
  EXPECT_THAT(refusal_of(scratch_.write("a", std::string(257, '\0') + "ustar")), HasSubstr("tar archive"));
  EXPECT_THAT(refusal_of(scratch_.write("a", "GGUF....")), HasSubstr("GGUF"));
  EXPECT_THAT(refusal_of(scratch_.write("a", R"({"layers": 2})")), HasSubstr("weight_map"));
}

}  // namespace
}  // namespace ingot::checkpoint
