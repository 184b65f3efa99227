#include "layers/ops.h"

#include <algorithm>

#include "core/error.h"
#include "kernels/average_pool.h"
#include "kernels/elementwise.h"
#include "kernels/pool.h"
#include "kernels/upsample.h"
#include "layers/gradient.h"

namespace rankfold {
namespace {

Activation planned_like(const Activation& input, Shape shape) {
  return Activation::planned(shape, input.raw.dtype(), static_cast<bool>(input.gradient));
}

/// Registers the backward pass of an operation that needs only its input and its output's gradient.
template <class Backward>
void hand_back(Tape& tape, const char* name, const Activation& output, const Activation& input) {
  if (!output.gradient) return;
  tape.on_backward([=, &tape] {
    if (!complete_gradient(tape, output)) return;
    const GradientTarget target(tape, input);
    tape.launch(name, [=](Binder& bind) {
      return Backward{bind.read(output.gradient), input.read(bind), target.write(bind)};
    });
  });
}

/// A new tensor with the sum of one or two values.
Activation sum(Tape& tape, const Activation& first, const Activation& second) {
  const Activation output = planned_like(second.gradient ? second : first, first.shape());
  tape.launch(second.raw ? "add" : "materialise", [=](Binder& bind) {
    return Materialise{first.read(bind), second.read(bind), bind.write(output.raw)};
  });
  if (!output.gradient) return output;
  tape.on_backward([=, &tape] {
    if (!complete_gradient(tape, output)) return;
    // A residual unit's own branch comes first here, as the rest of the pass waits for it.
    pass_gradient(tape, output.gradient, first);
    pass_gradient(tape, output.gradient, second);
  });
  return output;
}

/// Leaves a nonlinearity pending on values that have no other consumer. It rides on a norm that
/// changes nothing, so consumers apply it, and their last finishes its gradient, at no cost.
Activation with_pending(Tape& tape, Activation value, Nonlinearity kind) {
  const int channels = value.shape().c;
  const Shape table{.w = NormTable::kRows, .c = channels};
  std::vector<float> identity(table.elements());
  std::fill_n(identity.begin(), channels, 1.0F);
  value.norm = Tensor::allocate(tape.device(), table, DType::kFloat32);
  value.norm.upload(identity);
  value.nonlinearity = kind;
  value.pending = {{0, channels}};
  if (!value.gradient) return value;
  tape.on_backward([=, &tape] {
    const auto unused = [&] {
      return Tensor::allocate(tape.device(), {.c = channels}, DType::kFloat32);
    };
    if (complete_gradient(tape, value)) finish_gradient(tape, value, unused(), unused());
  });
  return value;
}

/// Whether `part` can keep its storage, and what is pending on it, inside `whole`.
bool fits_in_place(const Activation& part, const Activation& whole) {
  if (!part.raw.can_be_embedded() || part.borrows_raw) return false;
  if (part.is_plain()) return true;
  if (!part.norm.can_be_embedded()) return false;
  if (whole.is_plain()) return true;
  return part.nonlinearity == whole.nonlinearity &&
         whole.pending.size() + part.pending.size() <= decltype(ActivationView::pending)::kCapacity;
}

void embed(const Activation& part, Activation& whole, int first_channel) {
  part.raw.embed_in(whole.raw, first_channel);
  if (part.gradient) part.gradient.embed_in(whole.gradient, first_channel);
  if (part.is_plain()) return;

  if (!whole.norm) whole.norm = Activation::planned_norm(whole.shape().c);
  part.norm.embed_in(whole.norm, first_channel);
  whole.nonlinearity = part.nonlinearity;
  for (const ChannelRange own : part.pending) {
    const ChannelRange range = own.shifted(first_channel);
    if (!whole.is_plain() && whole.pending.back().end == range.begin) {
      whole.pending.back().end = range.end;
    } else {
      whole.pending.push_back(range);
    }
  }
}

}  // namespace

Activation materialise(Tape& tape, const Activation& input) {
  return input.is_plain() ? input : sum(tape, input, {});
}

Activation add(Tape& tape, const Activation& first, const Activation& second, Nonlinearity then) {
  require(first.shape() == second.shape() && first.raw.dtype() == second.raw.dtype(),
          "add: {} {} and {} {} differ", name_of(first.raw.dtype()), to_string(first.shape()),
          name_of(second.raw.dtype()), to_string(second.shape()));
  const Activation total = sum(tape, first, second);
  return then == Nonlinearity::kNone ? total : with_pending(tape, total, then);
}

Activation concat(Tape& tape, const std::vector<Activation>& parts) {
  require(!parts.empty(), "concat: there are no parts");
  int channels = 0;
  bool wants_gradient = false;
  for (const Activation& part : parts) {
    channels += part.shape().c;
    wants_gradient |= static_cast<bool>(part.gradient);
  }
  Activation whole = Activation::planned(parts.front().shape().with_channels(channels),
                                         parts.front().raw.dtype(), wants_gradient);
  int first_channel = 0;
  for (const Activation& part : parts) {
    embed(fits_in_place(part, whole) ? part : sum(tape, part, {}), whole, first_channel);
    first_channel += part.shape().c;
  }
  return whole;
}

Activation max_pool(Tape& tape, const Activation& input, const ConvGeometry& window) {
  const Activation output =
      planned_like(input, window.output_shape(input.shape(), input.shape().c));
  const Tensor winners = output.gradient ? Tensor::planned(output.shape(), DType::kByte) : Tensor();
  tape.launch("max pool", [=](Binder& bind) {
    return MaxPoolForward{window, input.read(bind), bind.write(output.raw), bind.write(winners)};
  });
  if (!output.gradient) return output;
  tape.on_backward([=, &tape] {
    if (!complete_gradient(tape, output)) return;
    const GradientTarget target(tape, input);
    tape.launch("max pool backward", [=](Binder& bind) {
      return MaxPoolBackward{window, bind.read(output.gradient), bind.read(winners),
                             input.read(bind), target.write(bind)};
    });
  });
  return output;
}

Activation average_pool(Tape& tape, const Activation& input, Extent window) {
  const Shape in = input.shape();
  require(window.h > 0 && window.w > 0 && in.h % window.h == 0 && in.w % window.w == 0,
          "average pool: windows of {}x{} do not tile {}", window.h, window.w, to_string(in));
  const Activation output = planned_like(input, {in.n, in.h / window.h, in.w / window.w, in.c});
  tape.launch("average pool", [=](Binder& bind) {
    return AveragePoolForward{input.read(bind), bind.write(output.raw)};
  });
  hand_back<AveragePoolBackward>(tape, "average pool backward", output, input);
  return output;
}

Activation upsample(Tape& tape, const Activation& input) {
  const Shape in = input.shape();
  const Activation output = planned_like(input, {in.n, 2 * in.h, 2 * in.w, in.c});
  tape.launch("upsample", [=](Binder& bind) {
    return UpsampleForward{input.read(bind), bind.write(output.raw)};
  });
  hand_back<UpsampleBackward>(tape, "upsample backward", output, input);
  return output;
}

}  // namespace rankfold
