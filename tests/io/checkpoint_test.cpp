#include "io/checkpoint.h"

#include <gmock/gmock.h>

#include <cstring>

#include "decomp/factorise.h"
#include "io/files.h"
#include "io/safetensors.h"
#include "layers/conv.h"
#include "layers/state.h"
#include "support/files.h"

namespace rankfold::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// A YOLOv8 with 16 channels in every layer.
Detector small_detector() {
  YoloV8Config config = YoloV8Config::named("yolov8n", 2);
  for (auto& [number, layer] : config.layers) layer.width = 16;
  return {std::make_unique<YoloV8>(config, Random(7)), {"bus \"stop\"", "véhicule"}, 320};
}

std::string with_header(const std::string& header, const std::string& data) {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + header + data;
}

class Checkpoints : public testing::Test {
 protected:
  void expect_refused(const std::string& cause) const {
    EXPECT_THAT([&] { load_detector(file); },
                ThrowsMessage<InputError>(AllOf(HasSubstr(file.string()), HasSubstr(cause))));
  }

  /// Saves a detector, and then lets `change` edit the file's content.
  void save_changed(const std::function<void(Safetensors&)>& change) const {
    save_detector(file, small_detector());
    Safetensors content = read_safetensors(file);
    change(content);
    write_safetensors(file, content);
  }

  ScratchFolder folder;
  std::filesystem::path file = folder / "model.safetensors";
};

TEST_F(Checkpoints, KeepValuesNamesAndChains) {
  for (const char* scheme : {"tucker2", "cp-astrid"}) {
    const Detector saved = small_detector();
    factorise(*saved.net, {.scheme = scheme, .rank = 5, .from_trained = false});
    save_detector(file, saved);
    const Detector loaded = load_detector(file);
    EXPECT_TRUE(state_of(*loaded.net) == state_of(*saved.net));
    EXPECT_EQ(loaded.class_names, saved.class_names);
    EXPECT_EQ(loaded.imgsz, 320);
    const Conv& strided = *loaded.net->all<Conv>()[1];
    EXPECT_EQ(strided.scheme(), scheme);
    EXPECT_EQ(strided.links().at(1).geometry, ConvGeometry::square(3, 2));
  }
}

// Files of this form are in users' hands: this test must pass unchanged in every release.
TEST_F(Checkpoints, Version1Opens) {
  StateDict tensors = state_of(*small_detector().net);
  tensors.erase("model.1.conv.weight");
  tensors["model.1.conv.factors.0"] = {{2, 16, 1, 1}, std::vector<float>(32, 1)};
  tensors["model.1.conv.factors.1"] = {{2, 1, 3, 3}, std::vector<float>(18, 2)};
  tensors["model.1.conv.factors.2"] = {{16, 2, 1, 1}, std::vector<float>(32, 3)};
  write_safetensors(file, {tensors, {{"rankfold", R"({
      "format_version": 1, "architecture": "yolov8", "model": "yolov8-custom", "imgsz": 96,
      "names": ["a", "b"],
      "chains": {"model.1.conv": {"scheme": "cp-astrid", "links": [
          {"stride": [1, 1], "padding": [0, 0], "depthwise": false},
          {"stride": [2, 2], "padding": [1, 1], "depthwise": true},
          {"stride": [1, 1], "padding": [0, 0], "depthwise": false}]}}})"}}});
  const Detector loaded = load_detector(file);
  EXPECT_THAT(loaded.class_names, ElementsAre("a", "b"));
  EXPECT_EQ(loaded.imgsz, 96);
  EXPECT_TRUE(state_of(*loaded.net) == tensors);
}

TEST_F(Checkpoints, ABareStateDictOpensWithoutNames) {
  save_changed([](Safetensors& content) { content.metadata.clear(); });
  EXPECT_THAT(load_detector(file).display_names(), ElementsAre("class_0", "class_1"));
}

TEST_F(Checkpoints, FaultsAreNamed) {
  expect_refused("No such file");
  save_changed([](Safetensors& content) { content.tensors.erase("model.3.bn.bias"); });
  expect_refused("model.3.bn.bias is missing");
  save_changed([](Safetensors& content) { content.tensors["model.22.proto.weight"] = {{1}, {0}}; });
  expect_refused("extra tensor model.22.proto.weight");
  save_changed([](Safetensors& content) { content.tensors["model.0.bn.bias"].values[3] = NAN; });
  expect_refused("model.0.bn.bias has values that are not finite");
  save_changed(
      [](Safetensors& content) { content.metadata["rankfold"] = R"({"format_version": 99})"; });
  expect_refused("format version is 99");
  folder.write(file.filename(), "PK\3\4 and so on");
  expect_refused("PyTorch archive");
  folder.write(file.filename(), "");
  expect_refused("not a safetensors file");
  folder.write(
      file.filename(),
      with_header(R"({"a": {"dtype": "F32", "shape": [3], "data_offsets": [0, 4]}})", "1234"));
  expect_refused("shape of a");
}

TEST_F(Checkpoints, ACutOffFileIsCalledThat) {
  save_detector(file, small_detector());
  const std::string whole = read_file(file);
  for (const size_t size : {size_t{100}, whole.size() / 2, whole.size() - 1}) {
    folder.write(file.filename(), whole.substr(0, size));
    expect_refused("cut off");
  }
}

TEST_F(Checkpoints, ADamagedHeaderOpensOrIsRefused) {
  const Detector detector = small_detector();
  factorise(*detector.net, {.scheme = "cp-astrid", .rank = 5, .from_trained = false});
  save_detector(file, detector);
  const std::string whole = read_file(file);
  uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, whole.data(), sizeof(header_bytes));
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 100; ++trial) {
    std::string damaged = whole;
    const size_t digit = damaged.find_first_of("0123456789", random.below(header_bytes));
    damaged[digit] = "0129-\"x"[random.below(7)];
    folder.write(file.filename(), damaged);
    try {
      load_detector(file);
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 50);
}

TEST_F(Checkpoints, HalfPrecisionValuesConvert) {
  using namespace std::string_literals;
  folder.write(file.filename(),
               with_header(R"({"h": {"dtype": "F16", "shape": [2], "data_offsets": [0, 4]},
                               "b": {"dtype": "BF16", "shape": [], "data_offsets": [4, 6]}})",
                           "\x00\xC1\x01\x00\xC0\x3F"s));
  const StateDict tensors = read_safetensors(file).tensors;
  EXPECT_THAT(tensors.at("h").values, ElementsAre(-2.5F, 0x1p-24F));
  EXPECT_THAT(tensors.at("b").values, ElementsAre(1.5F));
}

TEST_F(Checkpoints, AFailedWriteLeavesTheOldFile) {
  write_file_atomically(file, "old");
  std::filesystem::create_symlink("/dev/full", file.string() + ".partial");
  EXPECT_THAT([&] { write_file_atomically(file, "new"); },
              ThrowsMessage<std::system_error>(HasSubstr("No space left")));
  EXPECT_EQ(read_file(file), "old");
}

}  // namespace
}  // namespace rankfold::test
