// Pictures and checks that the tests of this folder share.
#pragma once

#include <gmock/gmock.h>

#include "core/random.h"
#include "io/image.h"
#include "support/files.h"

namespace rankfold::test {

inline Image noise_image(ImageSize size, uint64_t seed = 0) {
  Random random(seed);
  Image image = Image::filled(size);
  for (uint8_t& level : image.rgb) level = random.below(256);
  return image;
}

/// Creates the file's folders too.
inline std::filesystem::path write_picture(const ScratchFolder& folder,
                                           const std::filesystem::path& name, const Image& image) {
  std::filesystem::path file = folder.write(name, "");
  write_image(file, image);
  return file;
}

/// The message of the InputError that `action` throws.
inline std::string refusal_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

inline testing::AssertionResult is_refused(const std::function<void()>& action,
                                           const std::vector<std::string>& message_parts) {
  const std::string message = refusal_of(action);
  for (const std::string& part : message_parts) {
    if (message.find(part) != std::string::npos) continue;
    return testing::AssertionFailure() << "'" << part << "' is not in '" << message << "'";
  }
  return testing::AssertionSuccess();
}

}  // namespace rankfold::test

/// The statement throws an InputError with all the given parts in its message.
#define RANKFOLD_EXPECT_REFUSAL(statement, ...) \
  EXPECT_TRUE(::rankfold::test::is_refused([&] { statement; }, {__VA_ARGS__}))
