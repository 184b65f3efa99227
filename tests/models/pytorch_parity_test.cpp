// Compares steps with those of Ultralytics' model.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "golden.h"
#include "io/checkpoint.h"
#include "io/safetensors.h"
#include "layers/state.h"
#include "step.h"

namespace rankfold::test {
namespace {

reference::Truths truths_of(const StateDict& step, Shape images) {
  reference::Truths truths(images.n);
  for (size_t index = 0; index < step.at("cls").values.size(); ++index) {
    const float* box = &step.at("bboxes").values[4 * index];
    truths[static_cast<int>(step.at("batch_idx").values[index])].push_back(
        {{(box[0] - box[2] / 2) * images.w, (box[1] - box[3] / 2) * images.h,
          (box[0] + box[2] / 2) * images.w, (box[1] + box[3] / 2) * images.h},
         static_cast<int>(step.at("cls").values[index])});
  }
  return truths;
}

/// Row `row` of an anchor in Ultralytics' output: centre x and y, width, height, then the scores.
double decode(const reference::Level& level, int image, int cell, int row) {
  if (row >= 4) return 1 / (1 + std::exp(-level.classes(image, 0, cell, row - 4)));
  const auto distance = [&](int side) {
    double weighted = 0;
    double total = 0;
    for (int bin = 0; bin < kDistanceBins; ++bin) {
      const double weight = std::exp(level.boxes(image, 0, cell, side * kDistanceBins + bin));
      weighted += bin * weight;
      total += weight;
    }
    return weighted / total;
  };
  const double before = distance(row % 2);
  const double after = distance(row % 2 + 2);
  const int position = row == 0 ? cell % level.boxes.shape.w : cell / level.boxes.shape.w;
  return level.stride * (row < 2 ? position + 0.5 + (after - before) / 2 : before + after);
}

/// Boxes and scores are compared apart, as the boxes' larger values would hide the scores' errors.
double output_error(const reference::Head& head, const HostTensor& expected) {
  std::vector<double> ours[2];
  std::vector<double> theirs[2];
  auto next = expected.values.begin();
  for (int image = 0; image < expected.dims[0]; ++image) {
    for (int row = 0; row < expected.dims[1]; ++row) {
      for (const reference::Level& level : head) {
        for (int cell = 0; cell < level.boxes.shape.h * level.boxes.shape.w; ++cell) {
          ours[row >= 4].push_back(decode(level, image, cell, row));
          theirs[row >= 4].push_back(*next++);
        }
      }
    }
  }
  return std::max(relative_error(flat(ours[0]), flat(theirs[0])),
                  relative_error(flat(ours[1]), flat(theirs[1])));
}

class PyTorchParity : public GoldenTest {
 protected:
  Errors measure(const std::filesystem::path& folder, DType dtype) const {
    const Detector detector = load_detector(folder / "yolov8n.weights.safetensors");
    YoloV8& net = *detector.net;
    const StateDict golden = read_safetensors(folder / "yolov8n.step.safetensors").tensors;
    const Array images = to_nhwc(golden.at("images"));
    const Step step = run_step(net, device(), dtype, images, truths_of(golden, images.shape));

    Errors errors{.output = output_error(run_step(net, device(), dtype, images).head,
                                         golden.at("eval_output")),
                  .loss = relative_error(flat(step.loss), flat(golden.at("loss").values))};
    errors.add_parameters(net, step.gradients, golden, 0.03);
    errors.print(fmt::format("{} {} {}", folder.filename().string(), GetParam(), name_of(dtype)));
    return errors;
  }
};
RANKFOLD_TEST_ON_EACH_DEVICE(PyTorchParity);

TEST_P(PyTorchParity, Fp32IsExactToRounding) {
  for (const auto& step : steps_of("yolov8n")) {
    const Errors errors = measure(step, DType::kFloat32);
    EXPECT_LT(errors.output, 1e-4);
    EXPECT_LT(errors.loss, 1e-4);
    EXPECT_LT(errors.statistics, 1e-4);
    EXPECT_LT(errors.worst_gradient, 1e-3);
  }
}

// Of the typical step. CIoU's gradient jumps where a predicted edge crosses the true one, so now
// and then any rounding, PyTorch's too, changes a step's gradients by their whole size.
TEST_P(PyTorchParity, Bf16ErrsAtMostHalfAsMuchAgainAsPyTorchDoes) {
  std::vector<double> losses;
  std::vector<double> median_gradients;
  std::vector<double> worst_gradients;
  for (const auto& step : steps_of("yolov8n")) {
    const Errors errors = measure(step, DType::kBFloat16);
    losses.push_back(errors.loss);
    median_gradients.push_back(errors.median_gradient);
    worst_gradients.push_back(errors.worst_gradient);
  }
  EXPECT_LT(median(losses), 1.5 * 3e-3);
  EXPECT_LT(median(median_gradients), 1.5 * 0.18);
  EXPECT_LT(median(worst_gradients), 1.5 * 0.43);
}

}  // namespace
}  // namespace rankfold::test
