#include <random>

#include "checkpoint/helpers.h"
#include "support/remote_memory.h"

namespace ingot::checkpoint {
namespace {

/// One of every kind of value. tests/data/checkpoints holds it as each format's writer wrote it.
Tree sample_tree() {
  Tree tree;
  Dict root = {.ordered = true};
  const auto add = [&](const char* key, Value value) {
    const ValueId name = tree.add(std::string(key));
    root.entries.emplace_back(name, tree.add(std::move(value)));
    return root.entries.back().second;
  };
  const Tensor base = patterned(DType::Float32, {4, 3});
  add("weight", TensorValue{base, "mps", TensorValue::Kind::Parameter, /*requires_grad=*/true});
  add("columns", TensorValue{Tensor(base.storage(), DType::Float32, {2, 4}, {1, 3}, 1), "mps"});
  add("negated",
      TensorValue{.tensor = patterned(DType::Float16, {3}), .location = "cuda:1", .negated = true});
  add("wide", TensorValue{patterned(DType::UInt16, {})});
  add("empty", TensorValue{patterned(DType::Int64, {0, 2})});
  const ValueId epoch = add("epoch", std::int64_t{-5'000'000'000});
  add("seed", BigInt{"\0\0\0\0\0\0\0\0\1"s});
  add("rate", 0.25);
  add("note", "caf\xc3\xa9"s);
  add("blob", Bytes{"\0\xff"s});
  add("dtype", Global{"torch", "float16"});
  add("flags", Sequence{Sequence::Kind::Tuple, {tree.add(true), tree.add(std::monostate())}});
  add("set", Sequence{Sequence::Kind::Set, {epoch}});
  tree.root = tree.add(root);
  return tree;
}

TEST(RoundTrip, WritesAndReadsTheFrozenFiles) {
  const ScratchFolder scratch;
  for (const std::string name : {"sample.pt", "sample.safetensors"}) {
    const std::string frozen = testing::test_data_dir() + "/checkpoints/" + name;
    save(sample_tree(), scratch.path(name));
    EXPECT_EQ(file_content(scratch.path(name)), file_content(frozen)) << name;
    const auto tensors = File::open(frozen).load_tensors();
    EXPECT_EQ(bits_of(tensors.at("weight")), bits_of(patterned(DType::Float32, {4, 3})));
    EXPECT_EQ(bits_of(tensors.at("negated")), "float16 3:\0\x81\2\x83\4\x85"s);
  }
  EXPECT_THAT(File::open(scratch.path("sample.pt")).other_values(),
              ElementsAre("epoch = -5000000000", "seed = <int of 9 bytes>", "rate = 0.25",
                          "note = 'caf\xc3\xa9'", "blob = <2 bytes>", "dtype = torch.float16",
                          "flags = (True, None)", "set = {-5000000000}"));
}

TEST(RoundTrip, SafetensorsSaysWhatItLoses) {
  const ScratchFolder scratch;
  EXPECT_THAT(
      save(sample_tree(), scratch.path("a.safetensors")),
      ElementsAre(HasSubstr("epoch, seed"), HasSubstr("weight, columns"), HasSubstr("requires_grad")));
  EXPECT_THAT(save(sample_tree(), scratch.path("a.pt")), ElementsAre());
  EXPECT_THAT(save({{"x", patterned(DType::Int8, {2})}}, scratch.path("a.safetensors")), ElementsAre());
}

TEST(RoundTrip, FrozenSetsThawUnlessTheyAreKeys) {
  const ScratchFolder scratch;
  Tree tree;
  const ValueId frozen = tree.add(Sequence{Sequence::Kind::FrozenSet});
  tree.root = tree.add(Sequence{Sequence::Kind::Tuple, {frozen}});
  EXPECT_THAT(save(tree, scratch.path("a.pt")), ElementsAre(HasSubstr("frozenset")));
  tree.root = tree.add(Dict{{{tree.root, frozen}}});
  EXPECT_THAT(save(tree, scratch.path("a.pt")), ElementsAre());
  EXPECT_THAT(file_content(scratch.path("a.pt")), HasSubstr("frozenset"));
}

TEST(RoundTrip, RefusedSaveLeavesTheOldFile) {
  const ScratchFolder scratch;
  const std::string path = scratch.write("a.safetensors", "old");
  const Tensor one = patterned(DType::Float32, {1});
  EXPECT_THROW(save({{"x", patterned(DType::Complex128, {2})}}, path), Error);
  EXPECT_THROW(save({{"x", Tensor(one.storage(), one.dtype(), {1 << 20, 1 << 20}, {0, 0})}}, path), Error);
  EXPECT_THROW(save({{"x", one}}, scratch.path("a.onnx")), Error);
  EXPECT_EQ(file_content(path), "old");
  EXPECT_THAT(scratch.names(), ElementsAre("a.safetensors"));
}

TEST(RoundTrip, KeepsUnknownObjectsAndCycles) {
  Tree tree;
  const ValueId state = tree.add(Dict());
  tree.root = tree.add(Object{tree.add(Global{"nowhere", "Model"}), tree.add(Sequence{Sequence::Kind::Tuple}),
                              /*uses_new=*/true, state});
  const Entries entries = {{tree.add("owner"s), tree.root},
                           {tree.add("w"s), tree.add(TensorValue{patterned(DType::Int8, {2})})}};
  std::get<Dict>(tree[state]).entries = entries;
  const ScratchFolder scratch;
  save(tree, scratch.path("a.pt"));

  const File file = File::open(scratch.path("a.pt"));
  ASSERT_EQ(file.tensors().size(), 1);
  EXPECT_EQ(file.tensors()[0].name, "w");
  const Tree loaded = file.load();
  const auto& object = std::get<Object>(loaded[loaded.root]);
  EXPECT_EQ(std::get<Global>(loaded[object.callable]).module, "nowhere");
  EXPECT_EQ(loaded.find(object.state.value_or(loaded.root), "owner"), loaded.root);
}

TEST(RoundTrip, PathsThatReadTheSameStayApart) {
  Tree tree;
  const ValueId inner =
      tree.add(Dict{{{tree.add("b"s), tree.add(TensorValue{patterned(DType::Int8, {1})})}}});
  tree.root = tree.add(Dict{
      {{tree.add("a"s), inner}, {tree.add("a.b"s), tree.add(TensorValue{patterned(DType::Int8, {2})})}}});
  const ScratchFolder scratch;
  EXPECT_THAT(save(tree, scratch.path("a.safetensors")), ElementsAre(HasSubstr("a.b#2")));
  EXPECT_EQ(File::open(scratch.path("a.safetensors")).load_tensor("a.b#2").shape(), Shape{2});
}

TEST(Locations, AreRewrittenAndMapped) {
  const ScratchFolder scratch;
  save(sample_tree(), scratch.path("a.pt"), {.locations = {{"mps:0", "mps"}, {"cuda", "cuda:0"}}});
  const File file = File::open(scratch.path("a.pt"));
  testing::RemoteMemory remote;
  const auto tensors = file.load_tensors({MapLocation({{"mps:0"s, remote.device()}})});
  EXPECT_EQ(tensors.at("columns").device(), remote.device());
  EXPECT_EQ(tensors.at("negated").device(), Device::cpu());

  std::vector<std::string> tags;
  file.load({MapLocation([&](const std::string& tag) {
    tags.push_back(tag);
    return Device::cpu();
  })});
  EXPECT_THAT(tags, ElementsAre("mps", "cuda:0", "cpu", "cpu"));
}

TEST(Loading, ChecksLargeRecordsInPiecesAndUploadsNeighboursTogether) {
  const ScratchFolder scratch;
  const std::map<std::string, Tensor> tensors = {{"a", patterned(DType::UInt8, {17'000'001})},
                                                 {"b", patterned(DType::Float64, {5})}};
  save(tensors, scratch.path("a.pt"));
  testing::RemoteMemory remote;
  EXPECT_TRUE(bits_of(File::open(scratch.path("a.pt")).load_tensors({remote.device()})) == bits_of(tensors));
  EXPECT_EQ(remote.uploads, 1);

  std::string bytes = file_content(scratch.path("a.pt"));
  bytes[9'000'000] ^= 1;
  const File damaged = File::open(scratch.write("a.pt", bytes));
  EXPECT_EQ(damaged.load_tensors({.mmap = true, .verify = false}).size(), 2);
  EXPECT_THROW(damaged.load({.mmap = true}), Error);
  EXPECT_THROW(damaged.load({remote.device()}), Error);
  EXPECT_THROW(damaged.load_tensor("a"), Error);
  EXPECT_EQ(bits_of(damaged.load_tensor("b")), bits_of(tensors.at("b")));
}

TEST(Loading, SurvivesEveryTruncationAndRandomDamage) {
  const ScratchFolder scratch;
  std::mt19937 random(4);  // NOLINT(cert-msc51-cpp)
  for (const std::string name : {"sample.pt", "sample.safetensors"}) {
    std::string whole = file_content(testing::test_data_dir() + "/checkpoints/" + name);
    for (std::size_t size = 0; size < whole.size(); size += 3) {
      EXPECT_NE(refusal_of(scratch.write(name, whole.substr(0, size))), "") << size;
    }
    // Without its checksum, damage to the pickle reaches the unpickler.
    if (name == "sample.pt") whole.replace(whole.find("PK\1\2") + 16, 4, 4, '\0');
    int refused = 0;
    for (int round = 0; round < 1000; ++round) {
      std::string damaged = whole;
      damaged[random() % damaged.size()] = static_cast<char>(random());
      refused += refusal_of(scratch.write(name, damaged)).empty() ? 0 : 1;
    }
    EXPECT_GT(refused, 300);
  }
}

}  // namespace
}  // namespace ingot::checkpoint
