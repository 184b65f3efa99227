#include "support/operands.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace rankfold::test {
namespace {

bool contains(const std::vector<ChannelRange>& ranges, size_t channel) {
  return std::ranges::any_of(ranges, [&](ChannelRange range) { return range.contains(channel); });
}

Fusion mixed(int channels, DType dtype, int granule) {
  const int third = channels / 3 / granule * granule;
  Fusion fusion{.dtype = dtype, .first_channel = granule, .nonlinearity = Nonlinearity::kRelu};
  fusion.pending = {{channels - std::max(third, 1), channels}};
  fusion.finished = fusion.pending;
  if (third > 0) fusion.pending.push_back({0, third});
  fusion.accumulates = true;
  return fusion;
}

}  // namespace

std::vector<Fusion> fusions_for(int channels, DType dtype) {
  const std::vector<ChannelRange> all{{0, channels}};
  return {{.dtype = dtype, .first_channel = 0},
          {.dtype = dtype, .pending = all, .finished = all},
          mixed(channels, dtype, 1),
          mixed(channels, dtype, 8)};
}

std::string to_string(const Fusion& fusion) {
  return fmt::format("{} from channel {}, {} pending and {} finished ranges{}",
                     name_of(fusion.dtype), fusion.first_channel, fusion.pending.size(),
                     fusion.finished.size(), fusion.accumulates ? ", accumulating" : "");
}

RandomActivation::RandomActivation(const Device& device, Shape shape, const Fusion& fusion,
                                   Random& random)
    : fusion_(fusion),
      raw_(random_array(shape, fusion.dtype, random, -1, 2)),
      norm_{.gamma = random_array({.c = shape.c}, DType::kFloat32, random, 0.5F, 1.5F),
            .beta = random_array({.c = shape.c}, DType::kFloat32, random),
            .nonlinearity = fusion.nonlinearity},
      values_(reference::batch_norm(raw_, norm_)),
      tensor_(device, raw_, fusion.dtype, fusion.first_channel) {
  for (size_t index = 0; index < values_.values.size(); ++index) {
    if (!contains(fusion.pending, index % shape.c)) values_.values[index] = raw_.values[index];
  }
  const auto [mean, variance] = reference::moments(raw_);
  Array table({.w = NormTable::kRows, .c = shape.c}, std::nan(""));
  for (int c = 0; c < shape.c; ++c) {
    if (!contains(fusion.pending, c)) continue;
    const double inverse_deviation = 1 / std::sqrt(variance[c] + norm_.epsilon);
    const double scale = norm_.gamma.values[c] * inverse_deviation;
    table(0, 0, 0, c) = scale;
    table(0, 0, 1, c) = norm_.beta.values[c] - scale * mean[c];
    table(0, 0, 2, c) = mean[c];
    table(0, 0, 3, c) = inverse_deviation;
  }
  table_ = GuardedTensor(device, table, DType::kFloat32, fusion.first_channel).tensor();
}

ActivationView RandomActivation::bind(Binder& bind) const {
  ActivationView view{.raw = bind.read(tensor_.tensor())};
  if (fusion_.pending.empty()) return view;
  const View table = bind.read(table_);
  view.norm = {table.as<float>(), table.stride};
  view.nonlinearity = fusion_.nonlinearity;
  for (const ChannelRange range : fusion_.pending) view.pending.push_back(range);
  return view;
}

CheckedSink::CheckedSink(const Device& device, const RandomActivation& input, const Fusion& fusion,
                         Random& random)
    : input_(&input),
      fusion_(fusion),
      before_(fusion.accumulates ? random_array(input.raw().shape, fusion.dtype, random)
                                 : Array(input.raw().shape, std::nan(""))),
      gradient_(device, before_, fusion.dtype, fusion.first_channel),
      results_before_(random_array({.w = 4, .c = before_.shape.c}, DType::kFloat32, random)),
      results_(to_tensor(device, results_before_)) {}

GradientSink CheckedSink::bind(Binder& bind) const {
  GradientSink sink{.gradient = bind.write(gradient_.tensor()), .accumulates = fusion_.accumulates};
  const View results = bind.write(results_);
  for (const ChannelRange range : fusion_.finished) {
    const auto row = [&](int index) { return results.pixel<float>(index) + range.begin; };
    sink.finishes.push_back({range, row(0), row(1), row(2), row(3)});
  }
  return sink;
}

void CheckedSink::expect_received(const Array& contribution, double tolerance) const {
  const int channels = contribution.shape.c;
  Array total = contribution;
  if (fusion_.accumulates) {
    std::ranges::transform(total.values, before_.values, total.values.begin(), std::plus{});
  }
  const auto expected = reference::batch_norm_backward(input_->raw(), input_->norm(), total);
  const Array results = to_array(results_);
  const Array table = to_array(input_->table());

  // The coefficients are judged by the gradient of the raw values that they stand for.
  Array stored = total;
  Array raw_gradient = expected.raw;
  for (size_t index = 0; index < total.values.size(); ++index) {
    const int c = static_cast<int>(index % channels);
    if (!contains(fusion_.finished, c)) continue;
    stored.values[index] = expected.dz.values[index];
    raw_gradient.values[index] = table(0, 0, 0, c) * expected.dz.values[index] +
                                 results(0, 0, 0, c) * input_->raw().values[index] +
                                 results(0, 0, 1, c);
  }
  EXPECT_TRUE(is_close(gradient_.download(), stored, tolerance)) << "stored gradient";
  EXPECT_TRUE(is_close(raw_gradient, expected.raw, tolerance)) << "coefficients";

  // The terms of these sums cancel, but their rounding errors do not.
  std::vector<double> squares(channels);
  for (size_t index = 0; index < total.values.size(); ++index) {
    squares[index % channels] += total.values[index] * total.values[index];
  }
  for (int c = 0; c < channels; ++c) {
    const bool is_finished = contains(fusion_.finished, c);
    for (const auto& [row, sums] : {std::pair{2, &expected.gamma}, std::pair{3, &expected.beta}}) {
      const double added = is_finished ? sums->values[c] : 0;
      ASSERT_NEAR(results(0, 0, row, c), results_before_(0, 0, row, c) + added,
                  tolerance * (std::abs(added) + 2 * std::sqrt(squares[c])) + 1e-6)
          << (row == 2 ? "gamma" : "beta") << " of channel " << c;
    }
  }
}

}  // namespace rankfold::test
