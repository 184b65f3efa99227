#include "kernels/classification.h"

#include <algorithm>
#include <cmath>

#include "support/arrays.h"
#include "support/devices.h"

namespace rankfold::test {
namespace {

class Classification : public DeviceTest {
 protected:
  template <class T>
  Tensor to_array_tensor(const std::vector<T>& values) const {
    Tensor tensor = Tensor::allocate_array<T>(device(), static_cast<int>(values.size()));
    tensor.upload_array<T>(values);
    return tensor;
  }

  Random random{1};
};
RANKFOLD_TEST_ON_EACH_DEVICE(Classification);

TEST_P(Classification, CropsMoveMirrorAndNormalise) {
  // Two pictures of 2 x 3 pixels, whose bytes count up from 1.
  std::vector<uint8_t> bytes(36);
  std::ranges::generate(bytes, [next = 0]() mutable { return ++next; });
  const Tensor pixels = to_array_tensor(bytes);
  const Tensor stored_labels = to_array_tensor<int32_t>({7, 9});
  const Tensor crops = to_array_tensor<Crop>({{1}, {0, 1, -1}, {0, 0, 1, true}});
  const GuardedTensor images(device(), Shape{3, 2, 3, 3}, DType::kFloat32, 1);
  const Tensor labels = to_array_tensor<int32_t>({0, 0, 0});
  run_op([&](Binder& bind) {
    return CropSamples{
        bind.read<uint8_t>(pixels),  bind.read<int32_t>(stored_labels),
        bind.read<Crop>(crops),      {.mean = {0.1F, 0.2F, 0.3F}, .deviation = {1, 2, 4}},
        bind.write(images.tensor()), bind.write<int32_t>(labels)};
  });
  const std::vector<int> reds{19, 22, 25, 28, 31, 34, 0, 0, 0, 4, 7, 0, 4, 1, 0, 13, 10, 0};
  Array expected(images.tensor().shape());
  for (int index = 0; index < std::ssize(expected.values); ++index) {
    const int colour = index % 3;
    const int byte = reds[index / 3] == 0 ? 0 : reds[index / 3] + colour;
    expected.values[index] = (byte / 255.0 - 0.1 * (colour + 1)) / (1 << colour);
  }
  EXPECT_TRUE(is_close(images.download(), expected, 1e-6));
  EXPECT_EQ(labels.download_array<int32_t>(3), (std::vector<int32_t>{9, 7, 7}));
}

Array log_softmax_of(Array logits) {
  for (int sample = 0; sample < logits.shape.n; ++sample) {
    const auto row = std::span(logits.values).subspan(sample * logits.shape.c, logits.shape.c);
    double total = 0;
    for (const double logit : row) total += std::exp(logit);
    for (double& logit : row) logit -= std::log(total);
  }
  return logits;
}

TEST_P(Classification, CrossEntropyMatchesItsDefinitionAndFiniteDifferences) {
  for (const Shape shape :
       {Shape{.n = 300, .c = 3}, Shape{.n = 1, .c = 100}, Shape{.n = 7, .c = 10}}) {
    for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
      // Far beyond where a float's exponential overflows.
      const Array logits = random_array(shape, dtype, random, 200, 208);
      std::vector<int32_t> labels(shape.n);
      std::ranges::generate(labels, [&] { return random.below(shape.c); });
      const auto loss_of = [&](const Array& at) {
        const Array rows = log_softmax_of(at);
        double sum = 0;
        for (int sample = 0; sample < shape.n; ++sample) sum -= rows(sample, 0, 0, labels[sample]);
        return sum / shape.n;
      };
      double right = 0;
      for (int sample = 0; sample < shape.n; ++sample) {
        const auto row = std::span(logits.values).subspan(sample * shape.c, shape.c);
        right += std::ranges::max_element(row) - row.begin() == labels[sample];
      }

      const GuardedTensor input(device(), logits, dtype, 3);
      const GuardedTensor gradient(device(), shape, dtype, 3);
      const GuardedTensor output(device(), shape, DType::kFloat32, 3);
      const Tensor label_tensor = to_array_tensor(labels);
      const Tensor terms = to_array_tensor<ClassLossTerms>({{}});
      run_op([&](Binder& bind) {
        return CrossEntropy{bind.read(input.tensor()), bind.read<int32_t>(label_tensor),
                            bind.write<ClassLossTerms>(terms), bind.write(gradient.tensor())};
      });
      run_op([&](Binder& bind) {
        return LogSoftmax{bind.read(input.tensor()), bind.write(output.tensor())};
      });

      const ClassLossTerms actual = terms.download_array<ClassLossTerms>(1).front();
      EXPECT_NEAR(actual.cross_entropy, loss_of(logits), 1e-5 * loss_of(logits));
      EXPECT_NEAR(actual.accuracy, right / shape.n, 1e-5);
      EXPECT_TRUE(
          is_close(gradient.download(), numerical_gradient(loss_of, logits), tolerance_of(dtype)));
      EXPECT_TRUE(is_close(output.download(), log_softmax_of(logits), 1e-6));
    }
  }
}

}  // namespace
}  // namespace rankfold::test
