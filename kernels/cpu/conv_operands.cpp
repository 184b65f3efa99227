#include "kernels/cpu/conv_operands.h"

namespace rankfold::cpu {
namespace {

constexpr int kLine = 64;

/// Appends an address in each cache line of a window without steps, and returns the new end.
const void** append_lines(const View& view, const Window& window, const void** lines) {
  if (!view) return lines;
  const Interval rows = window.rows_inside();
  const Interval columns = window.columns_inside();
  const int element = size_of(view.dtype);
  const int64_t pitch = int64_t{view.stride} * element;
  const int bytes = window.channels.size() * element;
  // Pixels that leave no whole line between them are one run.
  const bool is_one_run = pitch - bytes < kLine;
  const int pixels = columns.end - columns.begin;
  const int runs = is_one_run ? std::min(1, pixels) : pixels;
  const int64_t run_bytes = is_one_run ? (pixels - 1) * pitch + bytes : bytes;
  for (int image = 0; image < window.size.n; ++image) {
    for (int y = rows.begin; y < rows.end; ++y) {
      const std::byte* run = view.as<std::byte>() + window.pixel(image, y, columns.begin) * pitch +
                             window.channels.begin * element;
      for (int index = 0; index < runs; ++index, run += pitch) {
        const std::byte* line = run - reinterpret_cast<uintptr_t>(run) % kLine;
        for (; line < run + run_bytes; line += kLine) *lines++ = line;
      }
    }
  }
  return lines;
}

}  // namespace

int SweepOperands::most_lines(const ConvPlan& plan) {
  const auto lines = [](int channels) {
    return ceil_div<int>(channels * sizeof(float), kLine) + 2;
  };
  // Two tensors at most have the shape of the source, and two that of the target.
  return 2 * (plan.sweep.source_box(plan.block).volume() * lines(plan.sweep.source.c) +
              plan.sweep.target_box(plan.block).volume() * lines(plan.slice_width));
}

void SweepOperands::load(bool is_input, const Window& window, const Tile& tile) const {
  if (is_input) return load_values(input(), window, tile);
  load_gradient(backward_->output_gradient, window, tile);
}

void SweepOperands::store_target(const Window& window, const Tile& tile, SumRows sums) const {
  if (forward_ != nullptr) return store_output(*forward_, window, tile, sums);
  store_gradient(*backward_, window, tile, sums);
}

const void** SweepOperands::list_lines(const Window& source, const Window& target,
                                       const void** lines) const {
  const Window& of_input = is_forward_ ? source : target;
  const Window& of_output = is_forward_ ? target : source;
  if (forward_ != nullptr) {
    lines = append_lines(forward_->input.raw, of_input, lines);
    lines = append_lines(forward_->epilogue.residual, of_output, lines);
    return append_lines(forward_->output, of_output, lines);
  }
  lines = append_lines(backward_->output_gradient.gradient, of_output, lines);
  lines = append_lines(backward_->output_gradient.raw, of_output, lines);
  if (backward_->weight_gradient != nullptr || !backward_->input_gradient.finishes.empty()) {
    lines = append_lines(backward_->input.raw, of_input, lines);
  }
  return append_lines(backward_->input_gradient.gradient, of_input, lines);
}

}  // namespace rankfold::cpu
