// One training step of a detector, with all that it computes brought to the host.
#pragma once

#include <array>
#include <map>
#include <string>

#include "core/program.h"
#include "layers/device_queue.h"
#include "models/yolov8.h"
#include "reference/detection.h"
#include "support/modules.h"

namespace rankfold::test {

struct Step {
  reference::Head head;
  std::array<double, 3> loss{};
  /// For a running statistic, the batch's.
  std::map<std::string, Array> gradients;
};

/// Without `truths`, inference, which gives only the head.
inline Step run_step(YoloV8& net, const Device& device, DType dtype, const Array& images,
                     const reference::Truths& truths = {}) {
  const Weights weights(net, device, dtype);
  const Tensor gradients = weights.make_flat();
  Tape tape(device);
  Pass pass = truths.empty() ? Pass::inference(tape, tape, weights)
                             : Pass::training(tape, weights, gradients);
  const std::vector<HeadOutput> head = net(pass, to_input(device, images, dtype));
  std::vector<std::pair<Tensor, Tensor>> logits;
  logits.reserve(head.size());
  for (const HeadOutput& level : head) {
    logits.emplace_back(keep(tape, level.box_logits), keep(tape, level.class_logits));
  }
  const DeviceQueue<DetectionLossTerms> log(device, 1, Placement::kHost);
  if (!truths.empty()) {
    const auto labels = RaggedTensor<Label>::allocate(device, images.shape.n, 64);
    labels.upload(truths);
    log.push(tape, "log", detection_loss(tape, head, labels));
    tape.backward();
  }
  run_once(tape);

  Step step;
  for (const auto& [boxes, classes] : logits) {
    step.head.push_back({to_array(boxes), to_array(classes), head[step.head.size()].stride});
  }
  for (const auto& [box, classes, distribution] : log.pushed())
    step.loss = {box, classes, distribution};
  for (const Parameter* parameter : net.parameters()) {
    step.gradients[parameter->name] = to_array(weights.part(gradients, *parameter));
  }
  return step;
}

}  // namespace rankfold::test
