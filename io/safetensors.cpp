#include "io/safetensors.h"

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/dtype.h"
#include "core/error.h"
#include "io/files.h"

namespace rankfold {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little);

// yolov8x's header takes 60 KB and its tensors 270 MB.
constexpr uint64_t kMostHeaderBytes = uint64_t{16} << 20U;
constexpr uint64_t kMostFileBytes = uint64_t{4} << 30U;
constexpr const char* kMetadataKey = "__metadata__";

template <class Stored>
std::vector<float> to_floats(std::string_view bytes) {
  std::vector<float> values(bytes.size() / sizeof(Stored));
  for (size_t index = 0; index < values.size(); ++index) {
    Stored value{};
    std::memcpy(static_cast<void*>(&value), &bytes[index * sizeof(Stored)], sizeof(Stored));
    values[index] = static_cast<float>(value);
  }
  return values;
}

struct StoredType {
  std::string_view name;
  size_t bytes;
  std::vector<float> (*convert)(std::string_view);
};

constexpr StoredType kStoredTypes[] = {{"F64", 8, to_floats<double>},
                                       {"F32", 4, to_floats<float>},
                                       {"F16", 2, to_floats<Eigen::half>},
                                       {"BF16", 2, to_floats<BFloat16>},
                                       {"I64", 8, to_floats<int64_t>}};

/// `unclaimed` counts down, so that tensors which overlap cannot multiply a small file.
HostTensor parse_tensor(const std::string& name, const json& entry, std::string_view data,
                        uint64_t& unclaimed) {
  const auto type_name = entry.at("dtype").get<std::string>();
  const StoredType* type = std::ranges::find(kStoredTypes, type_name, &StoredType::name);
  require_input(type != std::end(kStoredTypes), "{} has the unsupported type {}", name, type_name);

  const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
  require_input(end <= data.size(), "it is cut off: {} ends at byte {} of {}", name, end,
                data.size());
  require_input(begin <= end && end - begin <= unclaimed, "{} overlaps other tensors", name);
  unclaimed -= end - begin;

  HostTensor tensor{.dims = entry.at("shape").get<std::vector<int64_t>>()};
  auto bytes = static_cast<double>(type->bytes);  // exact up to far beyond the size limit
  for (const int64_t dim : tensor.dims) bytes *= static_cast<double>(dim);
  require_input(std::ranges::all_of(tensor.dims, [](int64_t dim) { return dim >= 0; }) &&
                    bytes == static_cast<double>(end - begin),
                "the shape of {} does not match its {} bytes", name, end - begin);
  tensor.values = type->convert(data.substr(begin, end - begin));
  return tensor;
}

Safetensors parse(std::string_view file) {
  require_input(!file.starts_with("PK\3\4"),
                "this is a PyTorch archive; save its state dict with safetensors.torch.save_file");
  uint64_t header_bytes = 0;
  require_input(file.size() > sizeof(header_bytes) && file[sizeof(header_bytes)] == '{',
                "not a safetensors file");
  std::memcpy(&header_bytes, file.data(), sizeof(header_bytes));
  file.remove_prefix(sizeof(header_bytes));
  require_input(header_bytes <= kMostHeaderBytes, "its header has {} bytes; the limit is {}",
                header_bytes, kMostHeaderBytes);
  require_input(header_bytes <= file.size(), "it is cut off within its header");

  const json header = json::parse(file.substr(0, header_bytes));
  const std::string_view data = file.substr(header_bytes);
  uint64_t unclaimed = data.size();
  Safetensors content;
  for (const auto& [name, entry] : header.items()) {
    if (name == kMetadataKey) {
      entry.get_to(content.metadata);
    } else {
      content.tensors[name] = parse_tensor(name, entry, data, unclaimed);
    }
  }
  return content;
}

}  // namespace

Safetensors read_safetensors(const std::filesystem::path& path) {
  std::error_code unreadable;  // which read_file reports
  const uintmax_t size = std::filesystem::file_size(path, unreadable);
  require_input(unreadable || size <= kMostFileBytes, "{}: has {} bytes; the limit is {}",
                path.string(), size, kMostFileBytes);
  const std::string file = read_file(path);
  try {
    return parse(file);
  } catch (const InputError& error) {
    reject_input("{}: {}", path.string(), error.what());
  } catch (const json::exception& error) {
    reject_input("{}: its header is damaged: {}", path.string(), error.what());
  }
}

void write_safetensors(const std::filesystem::path& path, const Safetensors& content) {
  json header{{kMetadataKey, content.metadata}};
  size_t offset = 0;
  for (const auto& [name, tensor] : content.tensors) {
    const size_t end = offset + tensor.values.size() * sizeof(float);
    header[name] = {{"dtype", "F32"}, {"shape", tensor.dims}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  text.resize(round_up(text.size(), sizeof(uint64_t)), ' ');  // aligns the values

  const uint64_t header_bytes = text.size();
  std::string file(reinterpret_cast<const char*>(&header_bytes), sizeof(header_bytes));
  file.reserve(file.size() + text.size() + offset);
  file += text;
  for (const auto& [name, tensor] : content.tensors) {
    file.append(reinterpret_cast<const char*>(tensor.values.data()),
                tensor.values.size() * sizeof(float));
  }
  write_file_atomically(path, file);
}

}  // namespace rankfold
