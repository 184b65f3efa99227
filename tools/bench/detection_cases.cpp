#include <algorithm>
#include <cmath>

#include "cases.h"
#include "core/random.h"
#include "kernels/detection_loss.h"
#include "kernels/nms.h"
#include "layers/ragged.h"

namespace rankfold::bench {
namespace {

constexpr int kStrides[] = {8, 16, 32};

/// Class logits lie from `lowest` to `highest`. The larger `skew`, the fewer are high.
struct Scores {
  int classes;
  float lowest;
  float highest;
  float skew;
};

class Head {
 public:
  Head(const Setting& setting, const Scores& scores) {
    Random random(1);
    const auto fill = [&](Shape shape, auto value_of_channel) {
      std::vector<float> values(shape.elements());
      const size_t picture = values.size() / shape.n;
      for (size_t index = 0; index < values.size(); ++index) {
        values[index] =
            index < picture ? value_of_channel(index % shape.c) : values[index - picture];
      }
      tensors_.push_back(Tensor::allocate(setting.device, shape, setting.dtype, Layout::kPadded));
      tensors_.back().upload(values);
    };
    for (const int stride : kStrides) {
      const Shape cells{setting.batch, setting.imgsz / stride, setting.imgsz / stride};
      // Boxes of about three cells, so that small truths find anchors that fit them.
      fill(cells.with_channels(4 * kDistanceBins), [&](int channel) {
        return random.uniform(-1, 1) - 0.5F * static_cast<float>(channel % kDistanceBins);
      });
      fill(cells.with_channels(scores.classes), [&](int /*channel*/) {
        return std::lerp(scores.lowest, scores.highest, std::pow(random.uniform(), scores.skew));
      });
    }
  }

  DetectionHead bind(Binder& bind) const {
    DetectionHead head;
    for (const int stride : kStrides) {
      head.push_back(
          {bind.write(tensors_[2 * head.size]), bind.write(tensors_[2 * head.size + 1]), stride});
    }
    return head;
  }

 private:
  std::vector<Tensor> tensors_;
};

/// Most boxes are small, as in real pictures.
Case loss_case(const Setting& setting, int classes, int truths, float longest_side, int count) {
  const auto record = [=](Tape& tape) {
    Random random(2);
    const auto random_label = [&] {
      const float width = std::lerp(6.0F, longest_side, std::pow(random.uniform(), 3.0F));
      const float height = std::lerp(6.0F, longest_side, std::pow(random.uniform(), 3.0F));
      const float x = random.uniform(0, setting.imgsz - width);
      const float y = random.uniform(0, setting.imgsz - height);
      return Label{{x, y, x + width, y + height}, random.below(classes)};
    };
    std::vector<std::vector<Label>> lists(setting.batch, std::vector<Label>(truths));
    for (auto& list : lists) std::ranges::generate(list, random_label);
    const auto labels = RaggedTensor<Label>::allocate(setting.device, setting.batch, truths);
    labels.upload(lists);

    const Scores scores{classes, -10, 0, 4};
    const Tensor loss = Tensor::allocate_array<DetectionLossTerms>(setting.device, 1);
    tape.launch("",
                [=, head = Head(setting, scores), gradients = Head(setting, scores)](Binder& bind) {
                  return DetectionLoss{.head = head.bind(bind),
                                       .truths = labels.read(bind),
                                       .loss = bind.write<DetectionLossTerms>(loss),
                                       .gradients = gradients.bind(bind)};
                });
  };
  return {
      .name = fmt::format("loss {} classes, {} boxes to {:.0f} px", classes, truths, longest_side),
      .count = count,
      .record = record};
}

Case nms_case(const Setting& setting, std::string_view name, Scores scores, NmsOptions options) {
  const auto record = [=](Tape& tape) {
    const auto detections = RaggedTensor<Detection>::allocate(setting.device, setting.batch, 300);
    tape.launch("", [=, head = Head(setting, scores)](Binder& bind) {
      return DecodeAndSuppress{head.bind(bind), options, detections.write(bind)};
    });
  };
  return {.name = fmt::format("nms {} classes, {}", scores.classes, name),
          .count = 0,
          .record = record};
}

const Registration kRegistration([](const Setting& setting) -> std::vector<Case> {
  constexpr NmsOptions kValidation{.confidence = 0.001F, .every_class = true};
  const auto side = static_cast<float>(setting.imgsz);
  return {loss_case(setting, 10, 50, 0.4F * side, 1),
          loss_case(setting, 10, 500, 0.1F * side, 0),
          loss_case(setting, 80, 30, side, 0),
          nms_case(setting, "predict", {80, -12, 2, 1000}, {}),
          nms_case(setting, "validation", {10, -12, 2, 4}, kValidation),
          nms_case(setting, "validation, untrained", {80, -6.5, -6, 1}, kValidation)};
});

}  // namespace
}  // namespace rankfold::bench
