#include "train/detection_predictor.h"

namespace rankfold {

DetectionPredictor::DetectionPredictor(YoloV8& net, const Device& device, DType precision,
                                       const Options& options)
    : weights_(net, device, precision),
      arena_(device),
      input_(device, options.imgsz, precision),
      detections_(RaggedTensor<Detection>::allocate(device, 1, options.most_detections)),
      inference_(
          weights_, arena_,
          [this, &net, nms = options.nms](Pass& pass, Shape shape) {
            const std::vector<HeadOutput> head = net(pass, input_.record(pass.tape(), shape));
            decode_and_suppress(pass.tape(), head, nms, detections_);
          },
          options.chains) {}

std::vector<Detection> DetectionPredictor::detect(const Image& picture) {
  const Letterbox letterbox = input_.load(picture);
  inference_.run(letterbox.input_shape());
  std::vector<Detection> detections = std::move(detections_.download().front());
  for (Detection& detection : detections) detection.box = letterbox.to_original(detection.box);
  return detections;
}

}  // namespace rankfold
