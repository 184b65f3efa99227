#include "io/pickle_array.h"
#include "pickles.h"
#include "pictures.h"

namespace rankfold::test {
namespace {

using namespace std::string_literals;
using Kind = PickleValue::Kind;
using testing::ElementsAre;

constexpr PickleWriter kWriter;

void read(const std::string& value) {
  const std::string bytes = kWriter.file(value);
  const Pickle pickle(bytes);
}

std::string repeated(const std::string& piece, int count) {
  std::string all;
  while (count-- > 0) all += piece;
  return all;
}

TEST(Pickle, ReadsEveryKindOfNumber) {
  const std::pair<std::string, int64_t> integers[] = {{"K\xFF", 255},
                                                      {"M\x10\x27", 10'000},
                                                      {"J\xFE\xFF\xFF\xFF", -2},
                                                      {"\x88", 1},
                                                      {"I-5000000000\n", -5'000'000'000},
                                                      {"\x8A\0"s, 0},
                                                      {"\x8A\x02\0\x80"s, -32'768},
                                                      {"\x8A\x08\0\0\0\0\0\0\0\x80"s, INT64_MIN},
                                                      {"\x8B\x01\0\0\0\x7F"s, 127}};
  for (const auto& [code, value] : integers) {
    EXPECT_EQ(Pickle(kWriter.file(code)).root().as_integer(), value);
  }
  EXPECT_EQ(Pickle(kWriter.file("G\xBF\xF8\0\0\0\0\0\0"s)).root().real, -1.5);
  EXPECT_EQ(Pickle(kWriter.file("\x8A\x09zzzzzzzzz")).root().kind, Kind::kLongInteger);
}

TEST(Pickle, SharesWhatTheMemoHoldsEvenIfItIsFilledLater) {
  const std::string bytes = kWriter.file("(]q\x07K\x01"s + "ah\x07K\x02" + "a\x8F(N\x90t");
  const Pickle pickle(bytes);
  EXPECT_EQ(&pickle.root().item(0), &pickle.root().item(1));
  EXPECT_EQ(pickle.root().item(0).item(1).as_integer(), 2);
  EXPECT_EQ(pickle.root().item(2).kind, Kind::kSet);
  EXPECT_EQ(pickle.root().item(2).items.size(), 1);
}

TEST(Pickle, KeepsCallsStatesAndPersistentIdsAsData) {
  for (const PickleWriter& writer : kPickleWriters) {
    const std::string storage = PickleWriter::tuple(writer.text("storage")) + 'Q';
    const std::string bytes =
        writer.file(writer.global("nets", "Layer") + writer.text("wide") + "\x85R" +
                    writer.text("weight") + storage + 's' + PickleWriter::integer(7) + 'b');
    const Pickle pickle(bytes);
    const PickleValue& layer = pickle.root();
    ASSERT_TRUE(layer.is_call_of("nets", "Layer"));
    EXPECT_EQ(layer.arguments->item(0).as_string(), "wide");
    EXPECT_EQ(layer.state->as_integer(), 7);
    ASSERT_EQ(layer.entry("weight").kind, Kind::kPersistentId);
    EXPECT_EQ(layer.entry("weight").arguments->item(0).as_string(), "storage");
    RANKFOLD_EXPECT_REFUSAL(layer.entry("bias"), "no entry 'bias'");
    RANKFOLD_EXPECT_REFUSAL(layer.arguments->item(1), "at least 2");
    RANKFOLD_EXPECT_REFUSAL(layer.as_integer(), "an object in place of an integer");
  }
}

TEST(Pickle, ReadsArraysOfEveryProtocol) {
  const std::string content = "\0\x7F\x80\xBF\xC0\xFF"s;
  for (const PickleWriter& writer : kPickleWriters) {
    for (const bool is_column_major : {false, true}) {
      const std::string bytes = writer.file(writer.array(content, {3, 1}, "i2", is_column_major));
      const Pickle pickle(bytes);
      const PickledArray array = as_array(pickle.root());
      EXPECT_EQ(array.dtype, "i2");
      EXPECT_THAT(array.shape, ElementsAre(3, 1));
      EXPECT_EQ(array.is_column_major, is_column_major);
      EXPECT_EQ(array.bytes, content);
    }
  }
}

TEST(Pickle, NamesWhatIsWrong) {
  RANKFOLD_EXPECT_REFUSAL(Pickle(""), "not a pickle");
  RANKFOLD_EXPECT_REFUSAL(Pickle("(dp0\n."), "protocol 2 to 5");
  RANKFOLD_EXPECT_REFUSAL(Pickle("\x80\x06N."), "protocol 6");
  const std::pair<std::string, std::string> faults[] = {
      {"\x8E\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF", "cut off"},
      {"\x97", "opcode 0x97"},
      {"N(\x85", "operand"},
      {"Nt", "mark"},
      {"NN", "ends before"},
      {"}(Nu", "key lacks"},
      {")Na", "a tuple"},
      {"h\x01", "not set"},
      {"I1x\n", "malformed"},
      {"c_codecs\nencode\nU\x02\xC4\x80U\x06latin1\x86R", "Latin-1"}};
  for (const auto& fault : faults) RANKFOLD_EXPECT_REFUSAL(read(fault.first), fault.second);
}

TEST(Pickle, BoundsWhatAFewBytesCanDescribe) {
  EXPECT_NO_THROW(read('N' + repeated("\x85", kMostPickleDepth - 1)));
  RANKFOLD_EXPECT_REFUSAL(read('N' + repeated("\x85", kMostPickleDepth)), "200 deep");
  RANKFOLD_EXPECT_REFUSAL(read(repeated("(", 1000)), "200 deep");
  RANKFOLD_EXPECT_REFUSAL(read("]q\x01h\x01"s + 'a'), "hold themselves");
  RANKFOLD_EXPECT_REFUSAL(read('N' + repeated("q\x01h\x01\x86", 60)), "1000000 values");
  RANKFOLD_EXPECT_REFUSAL(read("Nq\x01" + repeated("h\x01", kMostPickleValues)), "1000000 values");
  RANKFOLD_EXPECT_REFUSAL(read("Nr\xFF\xFF\xFF\xFF"), "memo entry", "limit");
  const std::string encode = "c_codecs\nencode\nq\x01" + kWriter.text(std::string(200, 'x')) +
                             kWriter.text("latin1") + "\x86q\x02R";
  RANKFOLD_EXPECT_REFUSAL(read(encode + "h\x01h\x02R\x86"), "too often");
}

TEST(Pickle, AnyMutationIsReadOrRefused) {
  Random random(1);
  for (const PickleWriter& writer : kPickleWriters) {
    const std::string original = writer.file(
        PickleWriter::dict(writer.text("data") + writer.array("\x01\xF0", {1, 2}) + "q\x40" +
                           writer.text("labels") + PickleWriter::list("K\x01h\x40NQ")));
    for (size_t size = 0; size < original.size(); ++size) {
      EXPECT_THROW(Pickle(original.substr(0, size)), InputError);
    }
    int accepted = 0;
    for (int trial = 0; trial < 2000; ++trial) {
      std::string bytes = original;
      for (int edit = random.below(3); edit >= 0; --edit) {
        const std::string piece =
            random.chance(0.5F) ? std::string(1, static_cast<char>(random.below(256)))
                                : original.substr(random.below(original.size()), random.below(6));
        bytes.replace(random.below(bytes.size()), random.below(3), piece);
      }
      accepted += refusal_of([&] {
                    const Pickle pickle(bytes);
                    EXPECT_LE(as_array(pickle.root().entry("data")).bytes.size(), bytes.size());
                  }).empty();
    }
    EXPECT_GT(accepted, 0);
    EXPECT_LT(accepted, 1000);
  }
}

}  // namespace
}  // namespace rankfold::test
