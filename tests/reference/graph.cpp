#include "reference/graph.h"

#include "reference/conv.h"
#include "reference/norm.h"
#include "reference/pool.h"

namespace rankfold::reference {
namespace {

/// Wraps around, which broadcasts a single pixel one way and sums over pixels the other.
void accumulate(Array& sum, const Array& term) {
  for (size_t index = 0; index < std::max(sum.values.size(), term.values.size()); ++index) {
    sum.values[index % sum.values.size()] += term.values[index % term.values.size()];
  }
}

void add_channels(Array& to, int to_first, const Array& from, int from_first, int count) {
  for (int64_t pixel = 0; pixel < to.shape.pixels(); ++pixel) {
    for (int c = 0; c < count; ++c) {
      to.values[pixel * to.shape.c + to_first + c] +=
          from.values[pixel * from.shape.c + from_first + c];
    }
  }
}

}  // namespace

Value leaf(Array value) {
  Array gradient(value.shape);
  return std::make_shared<Node>(Node{std::move(value), std::move(gradient)});
}

Value Graph::node(Array value, std::function<void(const Array&)> propagate) {
  Value output = leaf(std::move(value));
  backward_.emplace_back([output, hand_on = std::move(propagate)] { hand_on(output->gradient); });
  return output;
}

void Graph::backward() {
  for (; !backward_.empty(); backward_.pop_back()) backward_.back()();
}

Value Graph::conv(const Value& input, const Value& weight, const ConvGeometry& geometry,
                  bool depthwise) {
  return node(reference::conv(input->value, weight->value, geometry, depthwise),
              [=](const Array& gradient) {
                const auto of =
                    conv_backward(input->value, weight->value, gradient, geometry, depthwise);
                accumulate(input->gradient, of.input);
                accumulate(weight->gradient, of.weight);
              });
}

Value Graph::batch_norm(const Value& input, const Value& gamma, const Value& beta,
                        Nonlinearity kind) {
  const Norm norm{gamma->value, beta->value, kind};
  return node(reference::batch_norm(input->value, norm), [=](const Array& gradient) {
    const NormGradients of = batch_norm_backward(input->value, norm, gradient);
    accumulate(input->gradient, of.raw);
    accumulate(gamma->gradient, of.gamma);
    accumulate(beta->gradient, of.beta);
  });
}

Value Graph::add(const Value& first, const Value& second) {
  Array sum = first->value;
  accumulate(sum, second->value);
  return node(sum, [=](const Array& gradient) {
    accumulate(first->gradient, gradient);
    accumulate(second->gradient, gradient);
  });
}

Value Graph::slice(const Value& input, ChannelRange channels) {
  Array part(input->value.shape.with_channels(channels.size()));
  add_channels(part, 0, input->value, channels.begin, channels.size());
  return node(part, [=](const Array& gradient) {
    add_channels(input->gradient, channels.begin, gradient, 0, channels.size());
  });
}

Value Graph::concat(const std::vector<Value>& parts) {
  std::vector<int> starts{0};
  for (const Value& part : parts) starts.push_back(starts.back() + part->value.shape.c);
  Array whole(parts.front()->value.shape.with_channels(starts.back()));
  for (size_t part = 0; part < parts.size(); ++part) {
    add_channels(whole, starts[part], parts[part]->value, 0, starts[part + 1] - starts[part]);
  }
  return node(whole, [=](const Array& gradient) {
    for (size_t part = 0; part < parts.size(); ++part) {
      add_channels(parts[part]->gradient, 0, gradient, starts[part],
                   starts[part + 1] - starts[part]);
    }
  });
}

Value Graph::max_pool(const Value& input, const ConvGeometry& window) {
  const Array winners = max_pool_winners(input->value, window);
  return node(pick_taps(input->value, winners, window), [=](const Array& gradient) {
    accumulate(input->gradient, pick_taps_backward(input->value.shape, winners, window, gradient));
  });
}

Value Graph::average_pool(const Value& input, Extent window) {
  return node(reference::average_pool(input->value, window), [=](const Array& gradient) {
    accumulate(input->gradient, average_pool_backward(gradient, window));
  });
}

Value Graph::activate(const Value& input, Nonlinearity kind) {
  Array output = input->value;
  for (double& value : output.values) value = reference::activate(kind, value);
  return node(output, [=](Array gradient) {
    for (size_t index = 0; index < gradient.values.size(); ++index) {
      gradient.values[index] *= activation_slope(kind, input->value.values[index]);
    }
    accumulate(input->gradient, gradient);
  });
}

Value Graph::upsample(const Value& input) {
  return node(reference::upsample(input->value), [=](const Array& gradient) {
    accumulate(input->gradient, upsample_backward(gradient));
  });
}

}  // namespace rankfold::reference
