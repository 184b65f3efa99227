#include "train/setup.h"

#include <algorithm>

#include "core/error.h"
#include "decomp/factorise.h"
#include "layers/dense_kernels.h"
#include "layers/state.h"
#include "models/yolov8.h"
#include "train/progress.h"

namespace rankfold {

Hardware open_hardware(const HardwareRequest& request) {
  const Device device = Device::open(request.device, request.threads);
  const DType precision = device.precision(request.precision);
  say("Device: {}, {}", device.description(), name_of(precision));
  return {device, precision};
}

DecompositionRequest DecompositionRequest::in_force() const {
  require_input(is_wanted() || (!rank && !rank_ratio), "a rank needs a scheme: add --decomp");
  DecompositionRequest filled = *this;
  if (is_wanted() && !rank && !rank_ratio) filled.rank_ratio = 0.5;
  return filled;
}

void decompose(Module& module, const DecompositionRequest& request, bool from_trained) {
  const auto [scheme, rank, rank_ratio] = request.in_force();
  if (!request.is_wanted()) return;
  require_input(factorised_convolutions(module).empty(),
                "the weights are factorised already, and keep their ranks: leave out --decomp");
  const Stopwatch stopwatch;
  const int64_t before = count_parameters(module);
  const auto layers = factorise(module, {scheme, rank, rank_ratio, from_trained});
  double error = 0;
  for (const FactorisedLayer& layer : layers) {
    error += layer.relative_error / static_cast<double>(layers.size());
    if (layer.kappa > 10) {
      say("Note: the terms of {} largely cancel (kappa {:.0f}), so it may train badly", layer.name,
          layer.kappa);
    }
  }
  say("Factorised {} convolutions with {} in {:.1f}s, to {:.0f}% of the parameters{}",
      layers.size(), scheme, stopwatch.seconds(), 100.0 * count_parameters(module) / before,
      from_trained ? fmt::format("; mean relative error {:.2f}", error) : "");
}

int usable_imgsz(int requested) {
  constexpr int kLargest = 8192;
  require_input(0 < requested && requested <= kLargest, "imgsz is {}, but must be from 1 to {}",
                requested, kLargest);
  const int imgsz = round_up(requested, YoloV8::kCoarsestStride);
  if (imgsz != requested) {
    say("Note: imgsz {} is raised to {}, a multiple of {}", requested, imgsz,
        YoloV8::kCoarsestStride);
  }
  return imgsz;
}

PictureCache load_pictures(const Device& device, Split split, SplitName name, int imgsz) {
  PictureCache pictures(device, std::move(split), {.imgsz = imgsz});
  for (const Problem& problem : pictures.split().problems) say("Note: {}", to_string(problem));
  const bool overflowed = device.is_cuda() && pictures.placement() == Placement::kHost;
  say("{}: {}{}", name_of(name), summary_of(pictures.split()),
      overflowed ? "; kept in host memory, as the GPU's is too small" : "");
  return pictures;
}

void for_each_picture(const std::filesystem::path& source,
                      const std::function<void(const std::filesystem::path&, Image&)>& use) {
  std::error_code unreadable;  // which reading it as a picture reports
  const bool is_folder = std::filesystem::is_directory(source, unreadable);
  const auto files = is_folder ? list_images(source) : std::vector{source};
  ProgressBar bar("Predicting", std::ssize(files));
  int used = 0;
  for (int done = 0; const std::filesystem::path& file : files) {
    bar.update(done++);
    Image picture;
    try {
      picture = read_image(file);
    } catch (const ImageError& error) {
      if (!is_folder) throw;
      say("Note: {}", to_string(picture_left_out(file, error.cause())));
      continue;
    }
    use(file, picture);
    ++used;
  }
  require_input(used > 0, "{}: holds no picture that can be read", source.string());
  bar.finish(fmt::format("{} of {} used", used, files.size()));
}

void check_classes(const ModelClasses& model, const std::filesystem::path& data,
                   const std::vector<std::string>& names) {
  require_input(model.count == std::ssize(names), "{} knows {} classes, but {} has {}",
                model.file.string(), model.count, data.string(), names.size());
  for (size_t id = 0; id < model.names.size(); ++id) {
    const std::string& name = model.names[id];
    if (name == names[id]) continue;
    const auto elsewhere = std::ranges::find(names, name);
    require_input(elsewhere == names.end(), "'{}' is class {} in {}, but class {} in {}", name, id,
                  model.file.string(), elsewhere - names.begin(), data.string());
    say("Note: class {} is '{}' in the weights and '{}' in the data", id, name, names[id]);
  }
}

}  // namespace rankfold
