// The kernels between the convolutions, and those that only factorised layers use.
#include <fmt/core.h>

#include "cases.h"
#include "kernels/depthwise.h"
#include "kernels/elementwise.h"
#include "kernels/matmul.h"
#include "kernels/pool.h"
#include "kernels/upsample.h"

namespace rankfold::bench {
namespace {

/// A square map, by its distance between pixels in the picture, and how often a step meets it.
struct Map {
  int stride, channels, count;
};

/// Makes the operands of one launch. Maps are slices of wider ones, as in a concatenation.
class Operands {
 public:
  Operands(const Setting& setting, Binder& bind, std::vector<Tensor>& made)
      : setting_(&setting), bind_(&bind), made_(&made) {}

  View map(Shape shape) {
    const Tensor whole = next(shape.with_channels(2 * shape.c), setting_->dtype, Layout::kPadded);
    return bind_->write(whole.channels({0, shape.c}));
  }

  View dense(Shape shape, DType dtype) { return bind_->write(next(shape, dtype, Layout::kDense)); }
  float* floats(int count) { return dense({.c = count}, DType::kFloat32).as<float>(); }

  ActivationView pending(Shape shape) {
    return {map(shape),
            {floats(NormTable::kRows * shape.c), shape.c},
            Nonlinearity::kSilu,
            {{{0, shape.c}}, 1}};
  }

  GradientSink finishing(Shape shape) {
    const int c = shape.c;
    return {map(shape), true, {{{{0, c}, floats(c), floats(c), floats(c), floats(c)}}, 1}};
  }

 private:
  /// A launch is described several times, and must get the same tensors each time.
  Tensor next(Shape shape, DType dtype, Layout layout) {
    if (used_ == made_->size()) {
      made_->push_back(dtype == DType::kByte ? Tensor::allocate(setting_->device, shape, dtype)
                                             : setting_->random(shape, dtype, layout));
    }
    return (*made_)[used_++];
  }

  const Setting* setting_;
  Binder* bind_;
  std::vector<Tensor>* made_;
  size_t used_ = 0;
};

struct CaseList {
  Setting setting;
  std::vector<Case> cases;

  Shape shape_of(Map map) const {
    return {setting.batch, setting.imgsz / map.stride, setting.imgsz / map.stride, map.channels};
  }

  template <class Describe>
  void add(std::string name, int count, double flops, Describe describe) {
    cases.push_back({std::move(name), count, flops, [describe, setting = setting](Tape& tape) {
                       const auto made = std::make_shared<std::vector<Tensor>>();
                       tape.launch("", [=](Binder& bind) {
                         Operands operands(setting, bind, *made);
                         return describe(operands);
                       });
                     }});
  }

  /// `describe` also gets the map's shape.
  template <class Describe>
  void add(const std::string& what, Map map, Describe describe) {
    const Shape shape = shape_of(map);
    add(fmt::format("{} {}px {}", what, shape.h, shape.c), map.count, 0,
        [=](Operands& make) { return describe(make, shape); });
  }
};

void add_elementwise(CaseList& list) {
  for (const int layer : {2, 4, 6, 8}) {
    const auto [width, units] = list.setting.net->config().layers.at(layer);
    const Map map{2 << (layer / 2), width / 2, units};
    list.add("residual fwd", map, [](Operands& make, Shape shape) {
      return Materialise{make.pending(shape), make.pending(shape), make.map(shape)};
    });
    list.add("residual bwd", map, [](Operands& make, Shape shape) {
      return PassGradient{make.map(shape), make.pending(shape), make.finishing(shape)};
    });
  }
  for (const int stride : {8, 16, 32}) {
    for (const int channels : {64, 10}) {
      list.add("bias bwd", {stride, channels, 1}, [](Operands& make, Shape shape) {
        return SumPixels{make.map(shape), make.floats(shape.c)};
      });
    }
  }
}

void add_pooling(CaseList& list) {
  const ConvGeometry window = ConvGeometry::square(5);
  const int channels = list.setting.width_of(8) / 2;
  for (const bool is_first : {true, false}) {
    const Map map{32, channels, is_first ? 1 : 2};
    const std::string kind = is_first ? "pool pending" : "pool plain";
    list.add(kind + " fwd", map, [=](Operands& make, Shape shape) {
      return MaxPoolForward{window,
                            is_first ? make.pending(shape) : ActivationView{make.map(shape)},
                            make.map(shape), make.dense(shape, DType::kByte)};
    });
  }
  list.add("pool bwd", {32, channels, 3}, [=](Operands& make, Shape shape) {
    return MaxPoolBackward{window, make.map(shape), make.dense(shape, DType::kByte),
                           make.pending(shape), make.finishing(shape)};
  });
}

void add_upsampling(CaseList& list) {
  const Setting& setting = list.setting;
  for (const Map map : {Map{32, setting.width_of(9), 1}, Map{16, setting.width_of(12), 1}}) {
    const Shape large = list.shape_of({map.stride / 2, map.channels, 1});
    list.add("upsample fwd", map, [=](Operands& make, Shape shape) {
      return UpsampleForward{make.pending(shape), make.map(large)};
    });
    list.add("upsample bwd", map, [=](Operands& make, Shape shape) {
      return UpsampleBackward{make.map(large), make.pending(shape), make.finishing(shape)};
    });
  }
}

// A dense step has neither depthwise convolutions nor matrix products, so their count is 0.

void add_depthwise(CaseList& list, Map map, ConvGeometry geometry) {
  const DType dtype = list.setting.dtype;
  const Shape in = list.shape_of(map);
  const Shape out = geometry.output_shape(in, in.c);
  const Shape kernel{in.c, geometry.kernel.h, geometry.kernel.w, 1};
  const double flops = 2.0 * geometry.taps() * out.elements();
  const std::string size =
      fmt::format("{}px {} k{}x{} s{}", in.h, in.c, kernel.h, kernel.w, geometry.stride.h);
  const auto inner = [=](Operands& make, Shape shape) {
    View view = make.dense(shape.with_channels(round_up(shape.c, 8)), dtype);
    view.shape = shape;
    return view;
  };
  list.add("depthwise fwd " + size, map.count, flops, [=](Operands& make) {
    return DepthwiseForward{geometry, inner(make, in), make.dense(kernel, dtype), inner(make, out)};
  });
  list.add("depthwise bwd " + size, map.count, 2 * flops, [=](Operands& make) {
    return DepthwiseBackward{
        geometry,         inner(make, in), make.dense(kernel, dtype),
        inner(make, out), inner(make, in), make.floats(in.c * geometry.taps())};
  });
}

struct Products {
  int count, batches, rows, columns, depth;
  bool transposes_left, transposes_right;
};

void add_products(CaseList& list, Products p) {
  const auto layout = [](int rows, int columns, bool transposed) {
    return MatrixLayout{transposed ? 1 : columns, transposed ? rows : 1, rows * columns};
  };
  const std::string name =
      fmt::format("matmul {} of {}x {}x{}x{} {}{}", p.count, p.batches, p.rows, p.columns, p.depth,
                  p.transposes_left ? 't' : 'n', p.transposes_right ? 't' : 'n');
  list.add(name, 0, 2.0 * p.count * p.batches * p.rows * p.columns * p.depth, [=](Operands& make) {
    MatrixProducts op;
    for (int index = 0; index < p.count; ++index) {
      op.products.push_back({.left = make.floats(p.batches * p.rows * p.depth),
                             .right = make.floats(p.batches * p.depth * p.columns),
                             .result = make.floats(p.batches * p.rows * p.columns),
                             .left_layout = layout(p.rows, p.depth, p.transposes_left),
                             .right_layout = layout(p.depth, p.columns, p.transposes_right),
                             .result_layout = layout(p.rows, p.columns, false),
                             .rows = p.rows,
                             .columns = p.columns,
                             .depth = p.depth,
                             .batches = p.batches});
    }
    return op;
  });
}

std::vector<Case> pointwise_cases(const Setting& setting) {
  CaseList list{setting};
  add_elementwise(list);
  add_pooling(list);
  add_upsampling(list);
  for (const Map map : {Map{4, 16, 0}, Map{8, 64, 0}, Map{16, 100, 0}, Map{32, 256, 0}}) {
    add_depthwise(list, map, ConvGeometry::square(3));
  }
  add_depthwise(list, {8, 64, 0}, ConvGeometry::square(3, 2));
  add_depthwise(list, {8, 64, 0}, {.kernel = {3, 1}, .padding = {1, 0}});
  add_depthwise(list, {8, 64, 0}, {.kernel = {1, 3}, .padding = {0, 1}});
  for (const Products products :
       {Products{32, 1, 1152, 128, 64, false, false}, Products{8, 1, 256, 128, 1152, false, true},
        Products{32, 1, 64, 128, 1152, true, false}, Products{1, 1, 256, 256, 2304, false, true},
        Products{32, 192, 9, 128, 1, false, false}, Products{32, 192, 9, 1, 128, false, true},
        Products{32, 192, 1, 128, 9, true, false}}) {
    add_products(list, products);
  }
  return list.cases;
}

const Registration kPointwise(pointwise_cases);

}  // namespace
}  // namespace rankfold::bench
