#include <fmt/core.h>

#include "io/class_dataset.h"
#include "io/tar.h"
#include "pickles.h"
#include "pictures.h"

namespace rankfold::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

constexpr int kBytes = LabelledPictures::kBytes;

/// Writes sets of two random pictures a batch into `set/`, and remembers what they hold.
class Cifar : public testing::Test {
 protected:
  /// Binary without a `writer`.
  void write_set(int classes, const PickleWriter* writer = nullptr) {
    fs::remove_all(folder / "set");
    expected = {};
    const std::string extension = writer == nullptr ? ".bin" : "";
    const auto write = [&](const std::string& name, LabelledPictures& pictures) {
      folder.write("set/" + name + extension, batch(classes, writer, pictures));
    };
    for (int number = 1; number <= (classes == 10 ? 5 : 1); ++number) {
      write(classes == 10 ? fmt::format("data_batch_{}", number) : "train", expected.train);
    }
    write(classes == 10 ? "test_batch" : "test", expected.test);

    std::string names;
    for (int label = 0; label < classes; ++label) {
      const std::string& name = expected.class_names.emplace_back(fmt::format("kind {}", label));
      names += writer == nullptr ? name + "\r\n" : writer->bytes(name);
    }
    if (writer == nullptr) {
      folder.write(classes == 10 ? "set/batches.meta.txt" : "set/fine_label_names.txt", names);
      return;
    }
    const std::string key = writer->bytes(classes == 10 ? "label_names" : "fine_label_names");
    folder.write(classes == 10 ? "set/batches.meta" : "set/meta",
                 writer->file(PickleWriter::dict(key + PickleWriter::list(names))));
  }

  std::string batch(int classes, const PickleWriter* writer, LabelledPictures& pictures) {
    std::string bytes;
    std::string labels;
    for (int index = 0; index < 2; ++index) {
      const Image image = noise_image({32, 32}, random.bits());
      pictures.pixels.insert(pictures.pixels.end(), image.rgb.begin(), image.rgb.end());
      const int label = pictures.labels.emplace_back(random.below(classes));
      labels += PickleWriter::integer(label);
      if (writer == nullptr && classes == 100) bytes += static_cast<char>(random.below(20));
      if (writer == nullptr) bytes += static_cast<char>(label);
      for (int level = 0; level < kBytes; ++level) {
        bytes += static_cast<char>(image.pixel(level % 32, level / 32 % 32)[level / 1024]);
      }
    }
    if (writer == nullptr) return bytes;
    return pickled(*writer, writer->array(bytes, {2, kBytes}), labels,
                   classes == 10 ? "labels" : "fine_labels");
  }

  static std::string pickled(const PickleWriter& writer, const std::string& data,
                             const std::string& labels, const std::string& key = "labels") {
    return writer.file(PickleWriter::dict(writer.bytes("data") + data + writer.bytes(key) +
                                          PickleWriter::list(labels)));
  }

  /// The system's own tar writes it, compressed as the name says.
  fs::path pack(const fs::path& name, std::string_view members = "set") const {
    fs::path archive = folder.write(name, "");
    const std::string command =
        fmt::format("tar -caf '{}' -C '{}' {}", archive.string(), folder.path().string(), members);
    EXPECT_EQ(std::system(command.c_str()), 0);
    return archive;
  }

  void expect_set_at(const fs::path& path) const {
    const ClassDataset dataset = open_class_dataset(path);
    EXPECT_EQ(dataset.class_names, expected.class_names);
    EXPECT_EQ(dataset.train.labels, expected.train.labels);
    EXPECT_EQ(dataset.train.pixels, expected.train.pixels);
    EXPECT_EQ(dataset.test.labels, expected.test.labels);
    EXPECT_EQ(dataset.test.pixels, expected.test.pixels);
  }

  ClassDataset open_with(const std::string& name, std::string_view content) const {
    folder.write("set/" + name, content);
    return open_class_dataset(folder / "set");
  }

  ScratchFolder folder;
  ClassDataset expected;
  Random random{1};
};

TEST_F(Cifar, ReadsEveryFormFromEveryPlace) {
  const auto expect_everywhere = [&] {
    const fs::path archive = pack("download/cifar.tar.gz");
    for (const fs::path& path : {folder / "set", folder.path(), archive, folder / "download"}) {
      SCOPED_TRACE(path);
      expect_set_at(path);
    }
    EXPECT_EQ(std::distance(fs::directory_iterator(folder / "download"), {}), 1);
  };
  for (const int classes : {10, 100}) {
    write_set(classes);
    expect_everywhere();
    for (const PickleWriter& writer : kPickleWriters) {
      write_set(classes, &writer);
      expect_everywhere();
    }
  }
  expect_set_at(pack("plain.tar"));
}

TEST_F(Cifar, ReadsAColumnMajorArray) {
  const PickleWriter writer;
  write_set(10, &writer);
  std::string bytes(2 * kBytes, '\0');
  bytes[2 * (1024 + 5) + 1] = 9;  // Green of the second picture's pixel 5.
  const std::string data = writer.array(bytes, {2, kBytes}, "u1", true);
  const ClassDataset dataset = open_with("test_batch", pickled(writer, data, "K\x01K\x02"));
  EXPECT_EQ(dataset.test.pixels[kBytes + 5 * 3 + 1], 9);
}

TEST_F(Cifar, PrefersTheFolderToItsArchiveAndNeverGuessesBetweenSets) {
  write_set(10);
  pack("cifar.tar.gz");
  write_set(100);
  expect_set_at(folder.path());
  folder.write("other/test_batch.bin", "");
  RANKFOLD_EXPECT_REFUSAL(open_class_dataset(folder.path()), "CIFAR-10 (binary)", "CIFAR-100");
  pack("two/a.tgz");
  pack("two/b.tgz");
  RANKFOLD_EXPECT_REFUSAL(open_class_dataset(folder / "two"), "2 archives");
}

TEST_F(Cifar, NamesAWrongBinaryFile) {
  write_set(10);
  const auto open = [&](std::string_view bytes) { open_with("data_batch_3.bin", bytes); };
  RANKFOLD_EXPECT_REFUSAL(open(std::string(5000, '\0')), "data_batch_3.bin: 5000 bytes", "3073");
  RANKFOLD_EXPECT_REFUSAL(open(""), "data_batch_3.bin", "no picture");
  RANKFOLD_EXPECT_REFUSAL(open(std::string(3073, 10)), "data_batch_3.bin", "label 10", "0 to 9");
  fs::resize_file(folder / "set/data_batch_3.bin", 600 << 20);
  RANKFOLD_EXPECT_REFUSAL(open_class_dataset(folder / "set"), "data_batch_3.bin", "512 MB");
  RANKFOLD_EXPECT_REFUSAL(open_with("batches.meta.txt", "a\nb"), "meta.txt: 2 class names");
  fs::remove(folder / "set/data_batch_3.bin");
  RANKFOLD_EXPECT_REFUSAL(open_class_dataset(folder / "set"), "data_batch_3.bin is missing");
}

TEST_F(Cifar, NamesAWrongPickle) {
  const PickleWriter writer;
  write_set(10, &writer);
  const std::string pixels(kBytes, 'x');
  const std::string data = writer.array(pixels, {1, kBytes});
  const std::string label = PickleWriter::integer(1);
  const std::pair<std::string, std::string> faults[] = {
      {pickled(writer, data, label).substr(0, 2000), "cut off"},
      {"<html>", "not a pickle"},
      {writer.file(data), "no entry 'data'"},
      {pickled(writer, data, label, "targets"), "no entry 'labels'"},
      {pickled(writer, "]", label), "a list in place of a NumPy array"},
      {pickled(writer, writer.array(pixels, {1, kBytes}, "f4"), label), "dtype f4"},
      {pickled(writer, writer.array(pixels, {1, 32, 32, 3}), label), "shape [1, 32, 32, 3]"},
      {pickled(writer, writer.array("short", {1, kBytes}), label), "5 bytes"},
      {pickled(writer, data, label + label), "2 labels"},
      {pickled(writer, data, PickleWriter::integer(-1)), "label -1"},
      {pickled(writer, data, writer.text("cat")), "a string in place of an integer"}};
  for (const auto& fault : faults) {
    RANKFOLD_EXPECT_REFUSAL(open_with("test_batch", fault.first), "test_batch: ", fault.second);
  }
}

TEST_F(Cifar, NoticesAnyCutOrChangeInAnArchive) {
  write_set(100);
  const std::string whole = content_of(pack("whole.tar.gz"));
  const auto open = [&](std::string_view bytes) {
    open_class_dataset(folder.write("bad.tar.gz", bytes));
  };
  RANKFOLD_EXPECT_REFUSAL(open(whole.substr(0, whole.size() - 1)), "bad.tar.gz", "cut off");
  for (int trial = 0; trial < 50; ++trial) {
    // Past the gzip header, which no checksum covers, and the table of codes, which has slack.
    const int place = 1000 + random.below(whole.size() / 2);
    RANKFOLD_EXPECT_REFUSAL(open(whole.substr(0, place)), "bad.tar.gz", "cut off");
    std::string changed = whole;
    changed[place] ^= 1;
    RANKFOLD_EXPECT_REFUSAL(open(changed), "bad.tar.gz: the archive is");
  }
  const std::string plain = content_of(pack("plain.tar"));
  RANKFOLD_EXPECT_REFUSAL(open(plain.substr(0, 9000)), "bad.tar.gz", "cut off");
  RANKFOLD_EXPECT_REFUSAL(open("<html>Not found</html>"), "bad.tar.gz: not a .tar");
}

TEST_F(Cifar, NamesAWrongArchive) {
  write_set(100);
  const auto open = [&](std::string_view members) { open_class_dataset(pack("a.tgz", members)); };
  RANKFOLD_EXPECT_REFUSAL(open("set/train.bin"), "a.tgz: test.bin is missing");
  folder.write("more/test.bin", "");
  RANKFOLD_EXPECT_REFUSAL(open("set more"), "a.tgz", "more than one test.bin");
  folder.write("set/train.bin", "short");
  RANKFOLD_EXPECT_REFUSAL(open("set"), "a.tgz/train.bin: 5 bytes");
  fs::resize_file(folder.write("holes", ""), 600 << 20);
  RANKFOLD_EXPECT_REFUSAL(open("--sparse holes"), "a.tgz", "limit of 512 MB");
  folder.write("notes.txt", "Only notes");
  RANKFOLD_EXPECT_REFUSAL(open("notes.txt"), "a.tgz: not CIFAR");
  // Padding counts too, though no header declares it.
  const fs::path padded = pack("padded.tgz", "--blocking-factor=4096 notes.txt");
  RANKFOLD_EXPECT_REFUSAL(read_from_tar(padded, {}, 1 << 20), "padded.tgz", "limit of 1 MB");
}

TEST(CifarSamples, AreReadWhole) {
  RANKFOLD_SKIP_WITHOUT_SAMPLES();
  const ClassDataset ten = open_class_dataset(samples() / "data/cifar10");
  EXPECT_THAT(ten.class_names, ElementsAre("airplane", "automobile", "bird", "cat", "deer", "dog",
                                           "frog", "horse", "ship", "truck"));
  const ClassDataset hundred = open_class_dataset(samples() / "data/cifar100");
  ASSERT_EQ(hundred.class_names.size(), 100);
  for (int label = 0; label < 100; ++label) {
    EXPECT_EQ(std::ranges::count(ten.train.labels, label), label < 10 ? 1000 : 0);
    EXPECT_EQ(std::ranges::count(ten.test.labels, label), label < 10 ? 200 : 0);
    EXPECT_EQ(std::ranges::count(hundred.train.labels, label), 50);
    EXPECT_EQ(std::ranges::count(hundred.test.labels, label), 10);
  }
}

}  // namespace
}  // namespace rankfold::test
