#include "decomp/factorise.h"

#include <gmock/gmock.h>

#include <cmath>

#include "core/error.h"
#include "layers/conv.h"
#include "layers/state.h"
#include "reference/conv.h"
#include "support/arrays.h"

namespace rankfold::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

ConvSpec layer(int inputs, int outputs, ConvGeometry geometry = ConvGeometry::square(3)) {
  return {.inputs = inputs, .outputs = outputs, .geometry = geometry};
}

/// Layers are named by their place.
class Convs : public Module {
 public:
  explicit Convs(const std::vector<ConvSpec>& specs) {
    for (ConvSpec spec : specs) {
      spec.name = std::to_string(all<Conv>().size());
      add<Conv>(spec, Random(1));
    }
  }

  const Conv& operator[](size_t index) { return *all<Conv>()[index]; }
};

/// The chain's output for an impulse in each input channel: its kernel, mirrored.
Array impulse_response(const Conv& conv) {
  const auto [height, width] = conv.spec().geometry.kernel;
  const int inputs = conv.spec().inputs;
  Array signal({inputs, 1, 1, inputs});
  for (int input = 0; input < inputs; ++input) signal(input, 0, 0, input) = 1;
  for (const Link& link : conv.links()) {
    Array weight(link.weight.shape);
    std::ranges::copy(link.weight.values, weight.values.begin());
    const Extent kernel = link.geometry.kernel;
    signal =
        reference::conv(signal, weight, {.kernel = kernel, .padding = {kernel.h - 1, kernel.w - 1}},
                        link.depthwise);
  }
  EXPECT_EQ(signal.shape, (Shape{inputs, height, width, conv.spec().outputs}));
  return signal;
}

double norm(const Array& array) {
  double sum = 0;
  for (const double value : array.values) sum += value * value;
  return std::sqrt(sum);
}

std::vector<int> widths_of(const Conv& conv) {
  std::vector<int> widths;
  for (const Link& link : conv.links()) widths.push_back(link.outputs());
  return widths;
}

TEST(Factorise, BuildsChainsWithTheErrorThatItReports) {
  Random random(3);
  for (int round = 0; round < 24; ++round) {
    const ConvGeometry geometry{.kernel = {1 + random.below(5), 3},
                                .stride = {1 + random.below(2), 1}};
    Convs convs({layer(3 + random.below(12), 12 + random.below(12), geometry)});
    const Factorisation request{.scheme = scheme_names()[round % 2],
                                .rank = 1 + random.below(3),
                                .from_trained = round % 4 < 2};
    SCOPED_TRACE(round);
    const Array dense = impulse_response(convs[0]);
    const FactorisedLayer report = factorise(convs, request).front();
    const Array chain = impulse_response(convs[0]);

    EXPECT_EQ(convs[0].scheme(), request.scheme);
    EXPECT_NEAR(relative_error(chain, dense), report.relative_error, 1e-6);
    EXPECT_EQ(report.parameters_before, dense.shape.elements());
    EXPECT_EQ(report.parameters_after, count_parameters(convs) - convs[0].spec().outputs);
    if (!request.from_trained) {
      EXPECT_NEAR(norm(chain) / norm(dense), 1, 1e-6);
    }
  }
}

TEST(Factorise, RoundsARatioToAMultipleOfEight) {
  const std::vector<ConvSpec> specs{layer(40, 80), layer(12, 200)};
  Convs tucker(specs);
  const auto reports = factorise(tucker, {"tucker2", {}, 0.3, false});
  EXPECT_THAT(reports[0].ranks, ElementsAre(16, 24));
  EXPECT_THAT(reports[1].ranks, ElementsAre(8, 64));
  Convs cp(specs);
  EXPECT_THAT(factorise(cp, {"cp-astrid", {}, 0.3, false})[0].ranks, ElementsAre(40));
}

TEST(Factorise, ClampsRanksAndOmitsALinkThatReducesNothing) {
  Convs convs({layer(6, 64), layer(64, 6), layer(1, 256)});
  factorise(convs, {.scheme = "tucker2", .rank = 12});
  EXPECT_THAT(widths_of(convs[0]), ElementsAre(12, 64));
  EXPECT_THAT(widths_of(convs[1]), ElementsAre(12, 6));
  EXPECT_THAT(widths_of(convs[2]), ElementsAre(256));
}

TEST(Factorise, LeavesDenseWhatShouldStaySoOrWouldCostMore) {
  ConvSpec first = layer(32, 32);
  first.stays_dense = true;
  // With stride 2, rank 64 needs half the parameters but more multiplications.
  Convs convs({first, layer(256, 256, {}), layer(32, 32, ConvGeometry::square(3, 2)), layer(32, 32),
               layer(8, 8)});
  const auto reports = factorise(convs, {"cp-astrid", 64, {}, false});
  ASSERT_EQ(reports.size(), 1);
  EXPECT_EQ(reports[0].name, "3");
  EXPECT_FALSE(convs[2].is_factorised());
}

TEST(Factorise, GivesTheSameBitsAtAnyThreadCount) {
  const std::vector<ConvSpec> specs{layer(16, 24), layer(32, 16), layer(20, 20)};
  for (const std::string& scheme : scheme_names()) {
    Convs alone(specs);
    Convs together(specs);
    factorise(alone, {scheme, 9}, 1);
    factorise(together, {scheme, 9}, 3);
    EXPECT_EQ(state_of(alone), state_of(together));
  }
}

TEST(Factorise, FitsAKernelOfZeros) {
  for (const std::string& scheme : scheme_names()) {
    for (const bool from_trained : {false, true}) {
      Convs convs({layer(16, 16)});
      std::ranges::fill(convs.parameters().front()->values, 0);
      EXPECT_EQ(factorise(convs, {scheme, 4, {}, from_trained})[0].relative_error, 0);
      EXPECT_EQ(norm(impulse_response(convs[0])), 0);
    }
  }
}

TEST(Factorise, RefusesWhatItCannotDoAndChangesNothing) {
  Convs convs({layer(16, 16)});
  const StateDict before = state_of(convs);
  const auto expect_refused = [&](const Factorisation& request, const char* words) {
    EXPECT_THAT([&] { factorise(convs, request); }, ThrowsMessage<InputError>(HasSubstr(words)));
  };
  expect_refused({"tucker", 4}, "cp-astrid, tucker2");
  expect_refused({"tucker2"}, "either a rank or a rank ratio");
  expect_refused({"tucker2", 4, 0.5}, "either a rank or a rank ratio");
  expect_refused({"tucker2", 0}, "at least 1");
  expect_refused({"tucker2", {}, NAN}, "above 0");
  expect_refused({"tucker2", {}, 1e300}, "the highest rank that does is 14");
  expect_refused({"cp-astrid", INT32_MAX}, "the highest rank that does is 56");
  EXPECT_EQ(state_of(convs), before);

  float& value = convs.parameters().front()->values[5];
  value = INFINITY;
  expect_refused({"tucker2", 4}, "0.weight has values that are not finite");
  value = 0;
  factorise(convs, {"tucker2", 4});
  expect_refused({"cp-astrid", 4}, "already factorised, as tucker2");
}

}  // namespace
}  // namespace rankfold::test
