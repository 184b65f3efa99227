// A naive float64 autograd: every operation copies, and every gradient accumulates.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "kernels/conv.h"
#include "reference/array.h"

namespace rankfold::reference {

struct Node {
  Array value;
  Array gradient;
};
using Value = std::shared_ptr<Node>;

Value leaf(Array value);

class Graph {
 public:
  Value conv(const Value& input, const Value& weight, const ConvGeometry& geometry,
             bool depthwise = false);
  Value batch_norm(const Value& input, const Value& gamma, const Value& beta, Nonlinearity kind);
  /// `second` has the shape of `first`, or is one pixel that is added to all.
  Value add(const Value& first, const Value& second);
  Value slice(const Value& input, ChannelRange channels);
  Value concat(const std::vector<Value>& parts);
  Value max_pool(const Value& input, const ConvGeometry& window);
  Value average_pool(const Value& input, Extent window);
  Value activate(const Value& input, Nonlinearity kind);
  Value upsample(const Value& input);

  /// Set the outputs' gradients first.
  void backward();

 private:
  Value node(Array value, std::function<void(const Array& gradient)> propagate);

  std::vector<std::function<void()>> backward_;
};

}  // namespace rankfold::reference
