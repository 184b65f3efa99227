// The first steps of every job, each of which tells the user what it found.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/device.h"
#include "io/picture_cache.h"
#include "layers/pass.h"

namespace rankfold {

/// As the user gave it.
struct HardwareRequest {
  std::string device = "auto";
  std::string precision = "auto";
  /// 0 for as many as the process may use.
  int threads = 0;
  ChainMode chains = ChainMode::kCheapest;
};

struct Hardware {
  Device device;
  DType precision;
};

Hardware open_hardware(const HardwareRequest& request);

struct DecompositionRequest {
  std::string scheme = "none";
  /// With neither, the ratio is 0.5.
  std::optional<int> rank;
  std::optional<double> rank_ratio;

  bool is_wanted() const { return scheme != "none"; }
  /// With the default filled in. Throws `InputError` for a rank without a scheme.
  DecompositionRequest in_force() const;
};

/// Does nothing if no scheme is wanted.
void decompose(Module& module, const DecompositionRequest& request, bool from_trained);

/// Raises a picture size to the next one that a detector takes.
int usable_imgsz(int requested);

PictureCache load_pictures(const Device& device, Split split, SplitName name, int imgsz);

/// Calls `use` for a picture, or for those in a folder, under a progress bar. In a folder, one that
/// cannot be read is named and left out, unless all are.
void for_each_picture(const std::filesystem::path& source,
                      const std::function<void(const std::filesystem::path&, Image&)>& use);

struct ModelClasses {
  std::filesystem::path file;
  int count = 0;
  /// Empty if the file has none.
  std::vector<std::string> names;
};

/// Scores compare class ids, so they mean nothing unless model and data number the classes alike.
void check_classes(const ModelClasses& model, const std::filesystem::path& data,
                   const std::vector<std::string>& names);

}  // namespace rankfold
