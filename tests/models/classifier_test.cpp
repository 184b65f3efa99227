#include "models/classifier.h"

#include "core/program.h"
#include "golden.h"
#include "io/checkpoint.h"
#include "io/safetensors.h"
#include "layers/classification.h"
#include "layers/device_queue.h"
#include "layers/state.h"
#include "support/modules.h"

namespace rankfold::test {
namespace {

TEST(Classifier, HasTorchvisionsParameterCounts) {
  const std::tuple<const char*, int, int64_t> expected[] = {{"vgg16", 10, 14728266},
                                                            {"vgg16", 100, 14774436},
                                                            {"resnet18", 10, 11173962},
                                                            {"resnet50", 100, 23705252},
                                                            {"densenet121", 10, 6956426}};
  for (const auto& [name, classes, count] : expected) {
    const auto net = ClassifierNet::named(name, classes, Random(0));
    EXPECT_EQ(net->count_parameters(), count) << name;
    EXPECT_EQ(ClassifierNet::like(state_of(*net))->name(), name);
  }
  EXPECT_THROW(ClassifierNet::named("alexnet", 10, Random(0)), InputError);
}

TEST(Classifier, DenseNetCopiesOnlyItsStem) {
  const auto net = ClassifierNet::named("densenet121", 10, Random(0));
  const Weights weights(*net, Device::cpu(), DType::kFloat32);
  Tape tape(weights.device());
  Pass pass = Pass::training(tape, weights, weights.make_flat());
  (*net)(pass, Tensor::planned({2, 32, 32, 3}, DType::kFloat32));
  EXPECT_EQ(std::ranges::count(tape.launches(), "materialise", &Launch::name), 1);
}

TEST(Classifier, VggMovesItsBiasesIntoTheRunningMeans) {
  const auto net = ClassifierNet::named("vgg16", 10, Random(0));
  StateDict state{{"features.3.bias", {{2}, {1, 2}}}, {"features.4.running_mean", {{2}, {5, 5}}}};
  net->adapt(state);
  EXPECT_EQ(state.at("features.3.bias").values, (std::vector<float>{0, 0}));
  EXPECT_EQ(state.at("features.4.running_mean").values, (std::vector<float>{4, 3}));
}

class ClassifierParity : public GoldenTest {
 protected:
  Errors measure(const std::filesystem::path& folder, const std::string& model) const {
    const Classifier classifier = load_classifier(folder / (model + ".weights.safetensors"));
    ClassifierNet& net = *classifier.net;
    const StateDict golden = read_safetensors(folder / (model + ".step.safetensors")).tensors;
    const Tensor images = to_input(device(), to_nhwc(golden.at("images")), DType::kFloat32);
    const std::vector<int32_t> classes(golden.at("labels").values.begin(),
                                       golden.at("labels").values.end());
    const Tensor labels = Tensor::allocate_array<int32_t>(device(), images.shape().n);
    labels.upload_array<int32_t>(classes);

    const Weights weights(net, device(), DType::kFloat32);
    const Tensor flat_gradients = weights.make_flat();
    const DeviceQueue<ClassLossTerms> log(device(), 1, Placement::kHost);
    Tape tape(device());
    Pass inference = Pass::inference(tape, tape, weights);
    const Tensor logits = keep(tape, net(inference, images));
    Pass training = Pass::training(tape, weights, flat_gradients);
    log.push(tape, "log", cross_entropy(tape, net(training, images), labels));
    tape.backward();
    run_once(tape);

    std::map<std::string, Array> gradients;
    for (const Parameter* parameter : net.parameters()) {
      gradients[parameter->name] = to_array(weights.part(flat_gradients, *parameter));
    }
    Errors errors{
        .output = relative_error(flat(logits.download()), flat(golden.at("eval_output").values)),
        .loss =
            std::abs(log.pushed().front().cross_entropy / golden.at("loss").values.front() - 1)};
    errors.add_parameters(net, gradients, golden, 0.1);
    errors.print(fmt::format("{} {} {}", folder.filename().string(), GetParam(), model));
    return errors;
  }
};
RANKFOLD_TEST_ON_EACH_DEVICE(ClassifierParity);

// Gradients are judged on the typical step: one ReLU that rounding tips over, in PyTorch too,
// changes them by up to a percent.
TEST_P(ClassifierParity, Fp32ErrsAtMostThreeTimesAsMuchAsPyTorchDoes) {
  const std::pair<const char*, double> pytorch_errors[] = {
      {"vgg16", 5e-6}, {"resnet50", 2e-2}, {"densenet121", 5e-3}};
  for (const auto& [model, pytorch_error] : pytorch_errors) {
    std::vector<double> worst_gradients;
    for (const auto& step : steps_of(model)) {
      const Errors errors = measure(step, model);
      EXPECT_LT(errors.output, 1e-4) << model;
      EXPECT_LT(errors.loss, 1e-4) << model;
      EXPECT_LT(errors.statistics, 1e-4) << model;
      worst_gradients.push_back(errors.worst_gradient);
    }
    EXPECT_LT(median(worst_gradients), std::max(1e-4, 3 * pytorch_error)) << model;
  }
}

}  // namespace
}  // namespace rankfold::test
