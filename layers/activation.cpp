#include "layers/activation.h"

namespace rankfold {

Activation Activation::planned(Shape shape, DType dtype, bool wants_gradient) {
  return {.raw = Tensor::planned(shape, dtype),
          .gradient = wants_gradient ? Tensor::planned(shape, dtype) : Tensor()};
}

Tensor Activation::planned_norm(int channels) {
  return Tensor::planned({.w = NormTable::kRows, .c = channels}, DType::kFloat32);
}

Activation Activation::channels(ChannelRange range) const {
  Activation slice{
      .raw = raw.channels(range), .nonlinearity = nonlinearity, .borrows_raw = borrows_raw};
  if (gradient) slice.gradient = gradient.channels(range);
  for (const ChannelRange whole : pending) {
    const ChannelRange part = whole.intersect(range);
    if (!part.empty()) slice.pending.push_back(part.shifted(-range.begin));
  }
  if (!slice.is_plain()) slice.norm = norm.channels(range);
  return slice;
}

ActivationView Activation::read(Binder& bind) const {
  ActivationView view{
      .raw = bind.read(raw), .norm = to_norm_table(bind.read(norm)), .nonlinearity = nonlinearity};
  for (const ChannelRange range : pending) view.pending.push_back(range);
  return view;
}

NormTable to_norm_table(const View& rows) { return {rows.as<float>(), rows.stride}; }

}  // namespace rankfold
