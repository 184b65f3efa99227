#include "io/image.h"

#include <algorithm>
#include <cmath>

#include "io/draw.h"
#include "pictures.h"

namespace rankfold::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

/// The JPEG file with an EXIF block that holds nothing but an orientation.
std::string with_orientation(const std::string& jpeg, char orientation) {
  return jpeg.substr(0, 2) + "\xFF\xE1\0\x22"s + "Exif\0\0MM\0*\0\0\0\x08"s +
         "\0\x01\x01\x12\0\x03\0\0\0\x01\0"s + orientation + "\0\0\0\0\0\0"s + jpeg.substr(2);
}

/// 24 bits a pixel; a negative height means that the top row comes first.
std::string bmp_file(int width, int height, const std::string& rows) {
  std::string file = "BM";
  for (const int word : {0, 0, 54, 40, width, height, 1 + (24 << 16), 0, 0, 0, 0, 0, 0}) {
    file.append(reinterpret_cast<const char*>(&word), sizeof(word));
  }
  return file + rows;
}

double mean_difference(const Image& a, const Image& b) {
  double sum = 0;
  for (size_t index = 0; index < a.rgb.size(); ++index)
    sum += std::abs(a.rgb[index] - b.rgb[index]);
  return sum / a.rgb.size();
}

TEST(Image, PngKeepsEveryByteAndJpegNearlySo) {
  const ScratchFolder folder;
  const Image image = resize(noise_image({5, 4}), {61, 43});
  EXPECT_EQ(read_image(write_picture(folder, "a.PNG", image)), image);
  const Image jpeg = read_image(write_picture(folder, "a.jpg", image));
  ASSERT_EQ(jpeg.size(), image.size());
  EXPECT_LT(mean_difference(jpeg, image), 3);
  RANKFOLD_EXPECT_REFUSAL(write_image(folder / "a.gif", image), "a.gif");
}

TEST(Image, TheContentDecidesTheFormat) {
  const ScratchFolder folder;
  const Image image = noise_image({7, 3});
  const std::string png = content_of(write_picture(folder, "a.png", image));
  EXPECT_EQ(read_image(folder.write("misnamed.jpg", png)), image);
}

TEST(Image, ReadsBmpInBothRowOrders) {
  const ScratchFolder folder;
  const std::string rows = "\1\2\3\0\4\5\6\0"s;
  EXPECT_THAT(read_image(folder.write("up.bmp", bmp_file(1, 2, rows))).rgb,
              ElementsAre(6, 5, 4, 3, 2, 1));
  EXPECT_THAT(read_image(folder.write("down.bmp", bmp_file(1, -2, rows))).rgb,
              ElementsAre(3, 2, 1, 6, 5, 4));
}

TEST(Image, AppliesEveryExifOrientation) {
  const ScratchFolder folder;
  const std::string jpeg = content_of(write_picture(folder, "a.jpg", noise_image({24, 16})));
  const Image stored = read_image(folder / "a.jpg");
  // Where the two ends of the stored top row appear: 0 is the top left corner, then clockwise.
  constexpr int kCorners[][2] = {{0, 1}, {1, 0}, {2, 3}, {3, 2}, {0, 3}, {1, 2}, {2, 1}, {3, 0}};
  for (int tag = 1; tag <= 8; ++tag) {
    SCOPED_TRACE(tag);
    const auto file = folder.write("turned.jpg", with_orientation(jpeg, tag));
    const Image image = read_image(file);
    ASSERT_EQ(image.size(), (tag < 5 ? ImageSize{24, 16} : ImageSize{16, 24}));
    EXPECT_EQ(read_image_header(file).size, image.size());
    EXPECT_EQ(read_image_header(file).is_reoriented, tag != 1);
    for (const int end : {0, 1}) {
      const int corner = kCorners[tag - 1][end];
      const uint8_t* pixel = image.pixel(corner == 1 || corner == 2 ? image.width - 1 : 0,
                                         corner >= 2 ? image.height - 1 : 0);
      EXPECT_TRUE(std::equal(pixel, pixel + 3, stored.pixel(end * 23, 0)));
    }
  }
}

TEST(Image, BytesAfterAJpegsEndDoNotMatter) {
  const ScratchFolder folder;
  const auto file = write_picture(folder, "a.jpg", noise_image({20, 20}));
  EXPECT_EQ(read_image(folder.write("b.jpg", content_of(file) + "trailer")), read_image(file));
}

TEST(Image, AFileCutAnywhereIsRefusedByName) {
  const ScratchFolder folder;
  const Image image = noise_image({32, 32});
  for (const std::string& whole :
       {content_of(write_picture(folder, "a.jpg", image)),
        content_of(write_picture(folder, "a.png", image)),
        bmp_file(32, 32, std::string(image.rgb.begin(), image.rgb.end()))}) {
    for (size_t length = 0; length + 16 < whole.size(); length += 1 + length / 4) {
      const auto file = folder.write("cut", whole.substr(0, length));
      RANKFOLD_EXPECT_REFUSAL(read_image(file), file) << length;
    }
    const auto half = folder.write("half", whole.substr(0, whole.size() / 2));
    RANKFOLD_EXPECT_REFUSAL(read_image(half), "cut off");
  }
}

TEST(Image, OtherFormatsAndHugePicturesAreRefusedByName) {
  const ScratchFolder folder;
  const auto read = [&](const std::string& content) {
    read_image_header(folder.write("a.jpg", content));
  };
  RANKFOLD_EXPECT_REFUSAL(read("II*\0 and so on"s), "a.jpg", "TIFF");
  RANKFOLD_EXPECT_REFUSAL(read("RIFF....WEBPVP8 "), "a.jpg", "WebP");
  RANKFOLD_EXPECT_REFUSAL(read("<html>"), "a.jpg", "not a JPEG");
  RANKFOLD_EXPECT_REFUSAL(read(bmp_file(20000, 20000, "")), "20000 x 20000");
  RANKFOLD_EXPECT_REFUSAL(read_image(folder / "none.jpg"), "none.jpg", "No such");
  RANKFOLD_EXPECT_REFUSAL(read_image(folder.path()), "not a file");
}

TEST(Image, ResizeIsBilinearBetweenPixelCentres) {
  Random random(1);
  for (int trial = 0; trial < 30; ++trial) {
    const Image from = noise_image({1 + random.below(20), 1 + random.below(20)}, trial);
    const Image to = resize(from, {1 + random.below(30), 1 + random.below(30)});
    const auto level = [&](double x, double y, int channel) {
      return from.pixel(std::clamp<int>(x, 0, from.width - 1),
                        std::clamp<int>(y, 0, from.height - 1))[channel];
    };
    for (int index = 0; index < std::ssize(to.rgb); ++index) {
      const int pixel = index / 3;
      const int row = pixel / to.width;
      const double x = (pixel % to.width + 0.5) * from.width / to.width - 0.5;
      const double y = (row + 0.5) * from.height / to.height - 0.5;
      double expected = 0;
      for (const double tap_x : {std::floor(x), std::floor(x) + 1}) {
        for (const double tap_y : {std::floor(y), std::floor(y) + 1}) {
          expected += level(tap_x, tap_y, index % 3) * (1 - std::abs(x - tap_x)) *
                      (1 - std::abs(y - tap_y));
        }
      }
      ASSERT_NEAR(to.rgb[index], expected, 0.501);
    }
  }
}

TEST(Image, ListsPicturesInOrderWithoutHiddenOnes) {
  const ScratchFolder folder;
  for (const char* name : {"b.JPG", "a/z.png", "c.tif", "._b.jpg", ".cache/d.jpg", "b.npy"}) {
    folder.write(name, "");
  }
  EXPECT_THAT(list_images(folder.path()),
              ElementsAre(folder / "a/z.png", folder / "b.JPG", folder / "c.tif"));
  RANKFOLD_EXPECT_REFUSAL(list_images(folder / "none"), "none");
}

TEST(Image, ReadsRealFilesOfEveryKind) {
  RANKFOLD_SKIP_WITHOUT_SAMPLES();
  const std::filesystem::path formats = samples() / "data/formats";
  for (const char* kind : {"pngsuite", "jpeg-variants", "exif-orientation"}) {
    for (const std::filesystem::path& file : list_images(formats / kind)) {
      if (file.filename() == "mozjpeg-testorig12.jpg") {
        RANKFOLD_EXPECT_REFUSAL(read_image(file), file, "precision 12");
      } else {
        EXPECT_EQ(read_image(file).size(), read_image_header(file).size) << file;
      }
    }
  }
}

TEST(Draw, OutlinesABoxAndCaptionsItAbove) {
  const std::vector<std::string> names{"car", "bus"};
  Image image = Image::filled({100, 60}, 50);
  draw_detections(image, std::vector<Detection>{{{10, 20, 40, 50}, 1, 0.87F}}, names);
  const auto is_painted = [&](int x, int y) { return *image.pixel(x, y) != 50; };
  EXPECT_TRUE(is_painted(10, 35) && is_painted(39, 35) && is_painted(25, 20) && is_painted(25, 49));
  EXPECT_FALSE(is_painted(9, 35) || is_painted(40, 35) || is_painted(25, 35) || is_painted(25, 50));
  const auto ink = std::count(image.pixel(0, 0), image.pixel(0, 20), 0) / Image::kChannels;
  EXPECT_GT(ink, 50);
}

TEST(Draw, CopesWithAnyBoxAndName) {
  const std::vector<std::string> names{"\xE8\xBD\xA6\n@@@@ a name far wider than the picture"};
  Image image = Image::filled({20, 8}, 50);
  draw_detections(image, std::vector<Detection>{{{-1e9F, -5, 1e9F, 500}}, {{NAN, 0, NAN, 1}}},
                  names);
  EXPECT_NE(image, Image::filled({20, 8}, 50));
  EXPECT_THROW(draw_detections(image, std::vector<Detection>{{{}, 1}}, names),
               std::invalid_argument);
}

}  // namespace
}  // namespace rankfold::test
