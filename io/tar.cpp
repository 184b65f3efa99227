#include "io/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <zlib.h>

#include <cerrno>
#include <memory>
#include <vector>

#include "core/error.h"

namespace rankfold {
namespace {

namespace fs = std::filesystem;

constexpr int kBlockBytes = 1 << 16;

/// zlib inflates for libarchive, whose own gzip filter does not verify the checksum.
class TarReader {
 public:
  TarReader(const fs::path& file, int64_t most_bytes)
      : most_bytes_(most_bytes), gzip_(gzopen(file.c_str(), "rb"), gzclose) {
    if (!gzip_) reject_input("cannot be read: {}", std::generic_category().message(errno));
    archive_read_support_format_tar(tar_.get());
    const auto supply = [](archive*, void* self, const void** block) -> la_ssize_t {
      *block = static_cast<TarReader*>(self)->block_.data();
      return static_cast<TarReader*>(self)->inflate_block();
    };
    if (archive_read_open(tar_.get(), this, nullptr, supply, nullptr) != ARCHIVE_OK) {
      reject("not a .tar or .tar.gz archive");
    }
  }

  TarReader(const TarReader&) = delete;
  TarReader& operator=(const TarReader&) = delete;

  /// Moves on to the next regular file, if there is one.
  bool next_file() {
    while (true) {
      const int status = archive_read_next_header(tar_.get(), &entry_);
      if (status == ARCHIVE_EOF) return false;
      // A warning is about such things as a name that the locale cannot spell.
      if (status != ARCHIVE_OK && status != ARCHIVE_WARN) reject(kDamaged);
      // By the header, the refusal is quick, and the holes of a sparse file count too.
      const int64_t size = archive_entry_size(entry_);
      if (size < 0 || size > most_bytes_ - declared_bytes_) reject_as_too_large();
      declared_bytes_ += size;
      if (archive_entry_filetype(entry_) == AE_IFREG) return true;
    }
  }

  /// Without its folders.
  std::string name() const {
    const char* stored = archive_entry_pathname(entry_);
    const std::string_view path = stored == nullptr ? "" : stored;
    return std::string(path.substr(path.rfind('/') + 1));
  }

  std::string content() {
    std::string bytes(archive_entry_size(entry_), '\0');
    if (archive_read_data(tar_.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) {
      reject(kDamaged);
    }
    return bytes;
  }

  /// The checksum comes last, after the tar format's own end.
  void verify() {
    while (inflate_block() > 0) continue;
    check_stream();
  }

 private:
  static constexpr std::string_view kDamaged = "the archive is cut off or damaged";

  /// Negative on failure: an exception must not pass through libarchive.
  int inflate_block() {
    const int count = gzread(gzip_.get(), block_.data(), kBlockBytes);
    if (count > 0) inflated_bytes_ += count;
    return inflated_bytes_ > most_bytes_ ? -1 : count;
  }

  void check_stream() const {
    if (inflated_bytes_ > most_bytes_) reject_as_too_large();
    int status = Z_OK;
    gzerror(gzip_.get(), &status);
    require_input(status != Z_BUF_ERROR, "the archive is cut off; download it again");
    require_input(status == Z_OK, "the archive is damaged; download it again");
  }

  /// A fault of the stream comes first, as it explains whatever libarchive made of it.
  [[noreturn]] void reject(std::string_view cause) const {
    check_stream();
    reject_input("{}", cause);
  }

  [[noreturn]] void reject_as_too_large() const {
    reject_input("the archive expands to more than the limit of {} MB", most_bytes_ >> 20U);
  }

  int64_t most_bytes_;
  int64_t inflated_bytes_ = 0;
  int64_t declared_bytes_ = 0;
  std::vector<char> block_ = std::vector<char>(kBlockBytes);
  std::unique_ptr<gzFile_s, int (*)(gzFile)> gzip_;
  std::unique_ptr<archive, int (*)(archive*)> tar_{archive_read_new(), archive_read_free};
  archive_entry* entry_ = nullptr;
};

}  // namespace

std::map<std::string, std::string> read_from_tar(const fs::path& file,
                                                 const std::set<std::string>& names,
                                                 int64_t most_bytes) try {
  std::map<std::string, std::string> contents;
  TarReader reader(file, most_bytes);
  while (reader.next_file()) {
    const std::string name = reader.name();
    if (!names.contains(name)) continue;
    require_input(!contents.contains(name), "the archive holds more than one {}", name);
    contents[name] = reader.content();
  }
  reader.verify();
  return contents;
} catch (const InputError& cause) {
  reject_input("{}: {}", file.string(), cause.what());
}

}  // namespace rankfold
