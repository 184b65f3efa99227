// The YOLOv8 detector. Parameters carry Ultralytics' names.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "core/random.h"
#include "layers/detection.h"
#include "layers/pass.h"
#include "models/yolov8_config.h"

namespace rankfold {

class YoloV8 : public Module {
 public:
  /// A picture's sides must be multiples of this.
  static constexpr int kCoarsestStride = 32;

  YoloV8(YoloV8Config config, const Random& random);

  const YoloV8Config& config() const { return config_; }

  /// `images` are RGB in [0, 1]. The finest level comes first.
  std::vector<HeadOutput> operator()(Pass& pass, const Tensor& images) const;

  /// The tensors that Ultralytics' model has besides our parameters: its decoder's constants.
  static StateDict constants();

  /// As Ultralytics counts them, constants included.
  int64_t count_parameters();

 private:
  using Layer = std::function<Activation(Pass&, const Activation&)>;

  YoloV8Config config_;
  std::map<int, Layer> layers_;
  std::vector<Layer> box_branches_;
  std::vector<Layer> class_branches_;
};

}  // namespace rankfold
