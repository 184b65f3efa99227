#include "io/files.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <system_error>

#include "core/error.h"

namespace rankfold {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

}  // namespace

std::string read_file(const fs::path& path, uintmax_t most_bytes) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  require_input(!error, "{}: cannot be read: {}", path.string(), error.message());
  require_input(size <= most_bytes, "{}: {} MB exceed the limit of {} MB", path.string(),
                size >> 20U, most_bytes >> 20U);
  std::string content(size, '\0');
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file || std::fread(content.data(), 1, size, file.get()) != size) {
    reject_input("{}: cannot be read: {}", path.string(), std::strerror(errno));
  }
  return content;
}

void write_file_atomically(const fs::path& path, std::string_view content) {
  const fs::path partial = fs::path(path).concat(".partial");
  const File file(std::fopen(partial.c_str(), "wb"));
  // The content must be on the disk before its name is, or a power cut could leave an empty file.
  if (file && std::fwrite(content.data(), 1, content.size(), file.get()) == content.size() &&
      std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0 &&
      std::rename(partial.c_str(), path.c_str()) == 0) {
    return;
  }
  const int cause = errno;
  std::remove(partial.c_str());
  throw std::system_error(cause, std::generic_category(), path.string() + ": cannot be written");
}

}  // namespace rankfold
