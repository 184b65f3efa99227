#include "train/benchmark.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/stopwatch.h"
#include "io/checkpoint.h"
#include "io/class_dataset.h"
#include "layers/classification.h"
#include "train/detection_predictor.h"
#include "train/inference.h"
#include "train/stepper.h"

namespace rankfold {
namespace {

constexpr int kBoxesPerPicture = 50;

Tensor random_images(const Hardware& hardware, Shape shape, Random random) {
  Tensor images = Tensor::allocate(hardware.device, shape, hardware.precision, Layout::kPadded);
  std::vector<float> values(shape.elements());
  for (float& value : values) value = random.uniform();
  images.upload(values);
  return images;
}

/// Mostly small, as in aerial pictures.
RaggedTensor<Label> random_labels(const Device& device, Shape images, int classes, Random random) {
  const auto span = [&](int side) {
    const float length = 0.01F + 0.4F * std::pow(random.uniform(), 3.0F);
    const float start = random.uniform() * (1 - length);
    return std::pair{start * side, (start + length) * side};
  };
  std::vector<std::vector<Label>> lists(images.n, std::vector<Label>(kBoxesPerPicture));
  for (std::vector<Label>& list : lists) {
    for (Label& label : list) {
      const auto [left, right] = span(images.w);
      const auto [top, bottom] = span(images.h);
      label = {{left, top, right, bottom}, random.below(classes)};
    }
  }
  auto labels = RaggedTensor<Label>::allocate(device, images.n, kBoxesPerPicture);
  labels.upload(lists);
  return labels;
}

/// Each returns what records the loss of the same synthetic batch.
Stepper::RecordLoss loss_of(const YoloV8& net, const Device& device, const Tensor& images) {
  const auto labels = random_labels(device, images.shape(), net.config().classes, Random(2));
  return [=, &net](Pass& pass, int /*samples*/) {
    return detection_loss(pass.tape(), net(pass, images), labels);
  };
}

Stepper::RecordLoss loss_of(const ClassifierNet& net, const Device& device, const Tensor& images) {
  std::vector<int32_t> classes(images.shape().n);
  std::ranges::generate(classes,
                        [&, random = Random(2)]() mutable { return random.below(net.classes()); });
  const Tensor labels = Tensor::allocate_array<int32_t>(device, images.shape().n);
  labels.upload_array<int32_t>(classes);
  return [=, &net](Pass& pass, int /*samples*/) {
    return cross_entropy(pass.tape(), net(pass, images), labels);
  };
}

template <class Net>
class Bench {
 public:
  Bench(const Benchmark& job, Net& net, int side)
      : job_(job),
        hardware_(open_hardware(job.hardware)),
        arena_(hardware_.device),
        net_(&net),
        shape_{job.batch, side, side, 3} {
    decompose(net, job.decomposition, !job.weights.empty());
  }

  BenchmarkResult run() {
    if (!job_.source.empty()) {
      time_prediction();
    } else if (job_.trains) {
      time_training();
    } else {
      time_inference();
    }
    result_.device = hardware_.device.description();
    result_.precision = hardware_.precision;
    result_.peak_bytes = hardware_.device.driver().peak_bytes();
    result_.parameters = net_->count_parameters();
    for (const ConvUse& use : convolutions_of(*net_, {1, shape_.h, shape_.w, shape_.c})) {
      result_.gflops += 2e-9 * static_cast<double>(use.multiply_adds);
    }
    return result_;
  }

 private:
  static constexpr bool kDetects = std::is_same_v<Net, YoloV8>;

  void time_training() {
    const Tensor images = random_images(hardware_, shape_, Random(1));
    const int steps = std::max(job_.warmup + job_.steps, 2 * repeats());
    Stepper stepper(
        *net_, arena_,
        {.precision = hardware_.precision,
         .optimizer = optimizer_defaults(job_.optimizer),
         .batches_per_epoch = steps,
         .loss_terms =
             (kDetects ? sizeof(DetectionLossTerms) : sizeof(ClassLossTerms)) / sizeof(float),
         .chains = job_.hardware.chains},
        loss_of(*net_, hardware_.device, images));
    const std::vector<StepControls> controls(steps, {1e-3F, 1e-3F, 1e-3F, 0.9F});
    stepper.begin_epoch(controls);
    Program& program = stepper.program_for(shape_.n);
    time([&] { program.replay(); });
    if (stepper.optimizer().status().skipped > 0) {
      throw std::runtime_error("some steps were not finite, and skipped their update");
    }
    stepper.begin_epoch(controls);
    profile(program);
  }

  void time_inference() {
    const Tensor images = random_images(hardware_, shape_, Random(1));
    const Weights weights(*net_, hardware_.device, hardware_.precision);
    Inference inference(
        weights, arena_, [&](Pass& pass, Shape /*shape*/) { (*net_)(pass, images); },
        job_.hardware.chains);
    Program& program = inference.program_for(shape_);
    time([&] { program.replay(); });
    profile(program);
  }

  void time_prediction() {
    require_input(
        kDetects && !job_.weights.empty() && !job_.trains && job_.batch == 1,
        "--source times detection: it needs a detector's --weights, --task infer and --batch 1");
    if constexpr (kDetects) {
      const Image picture = read_image(job_.source);
      DetectionPredictor predictor(*net_, hardware_.device, hardware_.precision,
                                   {.imgsz = shape_.h, .chains = job_.hardware.chains});
      time([&] { predictor.detect(picture); });
    }
  }

  void time(const std::function<void()>& step) {
    const Device& device = hardware_.device;
    for (int warm = 0; warm < job_.warmup; ++warm) step();
    device.synchronize();
    std::vector<double> seconds(job_.steps);
    device.driver().set_profiling(true);
    for (double& taken : seconds) {
      const Stopwatch stopwatch;
      step();
      device.synchronize();
      taken = stopwatch.seconds();
    }
    device.driver().set_profiling(false);
    std::ranges::sort(seconds);
    result_.seconds = (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
  }

  /// Enough for a GPU to hide the cost of starting a graph.
  int repeats() const { return hardware_.device.is_cuda() ? 20 : 1; }

  void profile(Program& program) {
    if (job_.profiles) result_.launches = program.time_launches(repeats());
  }

  const Benchmark& job_;
  Hardware hardware_;
  Arena arena_;
  Net* net_;
  Shape shape_;
  BenchmarkResult result_;
};

std::variant<Detector, Classifier> model_of(const Benchmark& job) {
  if (!job.weights.empty()) return load_model(job.weights);
  if (job.model.starts_with("yolo")) {
    return Detector{
        std::make_unique<YoloV8>(YoloV8Config::named(job.model, job.classes), Random(0))};
  }
  return Classifier{ClassifierNet::named(job.model, job.classes, Random(0))};
}

}  // namespace

BenchmarkResult run_benchmark(const Benchmark& job) {
  const auto model = model_of(job);
  if (const auto* detector = std::get_if<Detector>(&model)) {
    return Bench(job, *detector->net, usable_imgsz(job.imgsz.value_or(detector->imgsz))).run();
  }
  constexpr int kSide = LabelledPictures::kSide;
  require_input(job.imgsz.value_or(kSide) == kSide, "a classifier's --imgsz is {}", kSide);
  return Bench(job, *std::get<Classifier>(model).net, kSide).run();
}

}  // namespace rankfold
