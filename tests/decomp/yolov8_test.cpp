// The rank rules, applied to YOLOv8n.
#include "models/yolov8.h"

#include <gtest/gtest.h>

#include "decomp/factorise.h"
#include "layers/dense_kernels.h"
#include "layers/state.h"

namespace rankfold {
namespace {

TEST(FactorisedYoloV8, HasThePredictedSize) {
  const struct {
    Factorisation request;
    size_t layers, links;
    int64_t parameters;
  } cases[] = {
      {{"cp-astrid", 100}, 34, 131, 1'359'076},      {{"tucker2", 100}, 10, 78, 2'582'316},
      {{"cp-astrid", {}, 0.5}, 38, 139, 1'335'844},  {{"tucker2", {}, 0.5}, 38, 139, 1'624'028},
      {{"cp-astrid", {}, 0.25}, 38, 139, 1'046'564}, {{"tucker2", {}, 0.25}, 38, 139, 1'050'780}};
  for (auto expected : cases) {
    YoloV8 model(YoloV8Config::named("yolov8n", 20), Random(0));
    expected.request.from_trained = false;
    EXPECT_EQ(factorise(model, expected.request).size(), expected.layers);
    size_t links = 0;
    for (const Conv* conv : model.all<Conv>()) links += conv->links().size();
    EXPECT_EQ(links, expected.links);
    EXPECT_EQ(model.count_parameters(), expected.parameters);
  }
}

TEST(FactorisedYoloV8, StaysFactorisedOnOtherClasses) {
  for (const char* scheme : {"cp-astrid", "tucker2"}) {
    YoloV8 source(YoloV8Config::named("yolov8n", 80), Random(0));
    factorise(source, {.scheme = scheme, .rank_ratio = 0.5, .from_trained = false});
    YoloV8 model(YoloV8Config::named("yolov8n", 4), Random(1));
    transfer_matching(source, model);
    factorise_like(model, source);
    EXPECT_EQ(factorised_convolutions(model).size(), 38) << scheme;
    EXPECT_LT(model.count_parameters(), source.count_parameters()) << scheme;
    EXPECT_GT(model.count_parameters(), 0.85 * source.count_parameters()) << scheme;
    EXPECT_EQ(state_of(model).at("model.5.conv.factors.1"),
              state_of(source).at("model.5.conv.factors.1"));
  }
}

}  // namespace
}  // namespace rankfold
