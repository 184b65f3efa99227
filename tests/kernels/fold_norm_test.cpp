#include "kernels/norm.h"
#include "reference/norm.h"
#include "support/arrays.h"
#include "support/devices.h"

namespace rankfold::test {
namespace {

using NormFolding = DeviceTest;

TEST_P(NormFolding, GivesATableThatNormalisesLikeTheBatchOfItsStatistics) {
  Random random(7);
  for (const int channels : {1, 64, 600}) {
    const Shape row{.c = channels};
    const Array raw = random_array({.w = 9, .c = channels}, DType::kFloat32, random, -1, 3);
    const reference::Norm norm{.gamma = random_array(row, DType::kFloat32, random),
                               .beta = random_array(row, DType::kFloat32, random)};
    const reference::Moments moments = reference::moments(raw);
    const auto upload = [&](const std::vector<double>& values) {
      Array array(row);
      array.values = values;
      return to_tensor(device(), array);
    };
    const Tensor gamma = upload(norm.gamma.values);
    const Tensor beta = upload(norm.beta.values);
    const Tensor mean = upload(moments.mean);
    const Tensor variance = upload(moments.variance);
    const GuardedTensor table(device(), Shape{.w = NormTable::kRows, .c = channels},
                              DType::kFloat32, 3);
    run_op([&](Binder& bind) {
      const View rows = bind.write(table.tensor());
      return FoldNorm{.table = {rows.as<float>(), rows.stride},
                      .channels = channels,
                      .gamma = bind.read<float>(gamma),
                      .beta = bind.read<float>(beta),
                      .mean = bind.read<float>(mean),
                      .variance = bind.read<float>(variance),
                      .epsilon = static_cast<float>(norm.epsilon)};
    });

    const Array folded = table.download();
    Array by_scale = raw;
    Array by_moments = raw;
    for (size_t index = 0; index < raw.values.size(); ++index) {
      const auto c = static_cast<int>(index % channels);
      const double standard = (raw.values[index] - folded(0, 0, 2, c)) * folded(0, 0, 3, c);
      by_scale.values[index] = folded(0, 0, 0, c) * raw.values[index] + folded(0, 0, 1, c);
      by_moments.values[index] = norm.gamma.values[c] * standard + norm.beta.values[c];
    }
    const Array expected = reference::batch_norm(raw, norm);
    EXPECT_TRUE(is_close(by_scale, expected, tolerance_of(DType::kFloat32)));
    EXPECT_TRUE(is_close(by_moments, expected, tolerance_of(DType::kFloat32)));
  }
}

RANKFOLD_TEST_ON_EACH_DEVICE(NormFolding);

}  // namespace
}  // namespace rankfold::test
