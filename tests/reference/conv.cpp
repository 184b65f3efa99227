#include "reference/conv.h"

namespace rankfold::reference {
namespace {

Shape shape_of_output(Shape input, Shape weight, const ConvGeometry& geometry) {
  return {input.n, (input.h + 2 * geometry.padding.h - weight.h) / geometry.stride.h + 1,
          (input.w + 2 * geometry.padding.w - weight.w) / geometry.stride.w + 1, weight.n};
}

/// Calls `term` with the indices of the output, input and weight of every product.
template <class Term>
void for_each_term(const Array& input, const Array& weight, const Array& output,
                   const ConvGeometry& geometry, bool depthwise, Term term) {
  for (int64_t out = 0; out < output.shape.elements(); ++out) {
    const int t = static_cast<int>(out % output.shape.c);
    const int x = static_cast<int>(out / output.shape.c % output.shape.w);
    const int y = static_cast<int>(out / output.shape.c / output.shape.w % output.shape.h);
    const int n = static_cast<int>(out / output.shape.c / output.shape.w / output.shape.h);
    for (int i = 0; i < weight.shape.h; ++i) {
      for (int j = 0; j < weight.shape.w; ++j) {
        const int row = y * geometry.stride.h + i - geometry.padding.h;
        const int column = x * geometry.stride.w + j - geometry.padding.w;
        if (row < 0 || row >= input.shape.h || column < 0 || column >= input.shape.w) continue;
        const int64_t in = input.index(n, row, column, depthwise ? t : 0);
        const int64_t tap = weight.index(t, i, j, 0);
        for (int c = 0; c < weight.shape.c; ++c) term(out, in + c, tap + c);
      }
    }
  }
}

}  // namespace

Array conv(const Array& input, const Array& weight, const ConvGeometry& geometry, bool depthwise) {
  Array output(shape_of_output(input.shape, weight.shape, geometry));
  for_each_term(input, weight, output, geometry, depthwise, [&](auto out, auto in, auto tap) {
    output.values[out] += input.values[in] * weight.values[tap];
  });
  return output;
}

ConvGradients conv_backward(const Array& input, const Array& weight, const Array& output_gradient,
                            const ConvGeometry& geometry, bool depthwise) {
  ConvGradients result{Array(input.shape), Array(weight.shape)};
  for_each_term(input, weight, output_gradient, geometry, depthwise,
                [&](auto out, auto in, auto tap) {
                  result.input.values[in] += output_gradient.values[out] * weight.values[tap];
                  result.weight.values[tap] += output_gradient.values[out] * input.values[in];
                });
  return result;
}

}  // namespace rankfold::reference
