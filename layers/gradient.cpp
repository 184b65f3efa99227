#include "layers/gradient.h"

#include "kernels/elementwise.h"

namespace rankfold {
namespace {

enum DutyResult : uint8_t { kCoefficients, kGammaGradient, kBetaGradient };

void clear(Tape& tape, const Tensor& gradient) {
  tape.launch("clear gradient", [=](Binder& bind) { return Clear{bind.write(gradient)}; });
}

GradientSink to_sink(const GradientWrite& write, Binder& bind) {
  GradientSink sink{.gradient = bind.write(write.target), .accumulates = write.accumulates};
  for (const LastWriterDuty& duty : write.duties) {
    const View coefficients = bind.write(duty.results[kCoefficients]);
    sink.finishes.push_back({.channels = duty.channels,
                             .raw_factor = coefficients.pixel<float>(0),
                             .offset = coefficients.pixel<float>(1),
                             .gamma_gradient = bind.write<float>(duty.results[kGammaGradient]),
                             .beta_gradient = bind.write<float>(duty.results[kBetaGradient])});
  }
  return sink;
}

void finish_in_place(Tape& tape, const Activation& output, std::vector<Tensor> results) {
  const GradientWrite write{.target = output.gradient,
                            .duties = {{{0, output.shape().c}, std::move(results)}}};
  tape.launch("finish gradient", [=](Binder& bind) {
    return PassGradient{bind.read(output.gradient), output.read(bind), to_sink(write, bind)};
  });
}

}  // namespace

GradientTarget::GradientTarget(Tape& tape, const Activation& input) {
  if (!input.gradient) return;
  write_ = tape.gradients().add_writer(input.gradient);
  for (const ChannelRange range : write_->to_clear) clear(tape, input.gradient.channels(range));
}

GradientSink GradientTarget::write(Binder& bind) const {
  return write_ ? to_sink(*write_, bind) : GradientSink{};
}

void pass_gradient(Tape& tape, const Tensor& source, const Activation& input) {
  if (!input.gradient) return;
  const GradientTarget target(tape, input);
  tape.launch("pass gradient", [=](Binder& bind) {
    return PassGradient{bind.read(source), input.read(bind), target.write(bind)};
  });
}

bool complete_gradient(Tape& tape, const Activation& output) {
  const auto runs = tape.gradients().last_writers(output.gradient);
  if (runs.size() == 1 && !runs.front().writer) return false;
  for (const GradientLedger::Run& run : runs) {
    if (!run.writer) clear(tape, output.gradient.channels(run.channels));
  }
  return true;
}

Tensor finish_gradient(Tape& tape, const Activation& output, const Tensor& gamma_gradient,
                       const Tensor& beta_gradient) {
  Tensor coefficients = Tensor::planned({.w = 2, .c = output.shape().c}, DType::kFloat32);
  for (const GradientLedger::Run& run : tape.gradients().last_writers(output.gradient)) {
    const Shape column{.c = run.channels.size()};
    std::vector<Tensor> results{coefficients.channels(run.channels),
                                gamma_gradient.window(run.channels.begin, column),
                                beta_gradient.window(run.channels.begin, column)};
    if (run.writer && run.writer->duties.size() < decltype(GradientSink::finishes)::kCapacity) {
      run.writer->duties.push_back({run.channels_of_writer, std::move(results)});
    } else {
      finish_in_place(tape, output.channels(run.channels), std::move(results));
    }
  }
  return coefficients;
}

GradientSource read_gradient(Binder& bind, const Activation& output, const Tensor& coefficients) {
  if (!coefficients) return {.gradient = bind.read(output.gradient)};
  const View rows = bind.read(coefficients);
  return {.gradient = bind.read(output.gradient),
          .raw = bind.read(output.raw),
          .scale = to_norm_table(bind.read(output.norm)).scale(),
          .raw_factor = rows.pixel<float>(0),
          .offset = rows.pixel<float>(1)};
}

}  // namespace rankfold
