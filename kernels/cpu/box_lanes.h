// Boxes with one anchor in each lane of a vector, so that no formula works across lanes.
//
// Compiled once for each instruction set, like kernels/cpu/simd.h.

#if defined(RANKFOLD_CPU_BOX_LANES_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RANKFOLD_CPU_BOX_LANES_H
#undef RANKFOLD_CPU_BOX_LANES_H
#else
#define RANKFOLD_CPU_BOX_LANES_H
#endif

#include "kernels/cpu/simd.h"
#include "kernels/math/box_decoding.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {

inline Floats atan(Floats a) { return Floats(hn::Atan(FloatTag(), a.lanes)); }

/// Set one box at a time, and read as vectors.
struct EdgeLanes {
  float edges[math::kSides][kLanes] = {};

  void set(int lane, const math::Edges<float>& box) {
    for (int side = 0; side < math::kSides; ++side) edges[side][lane] = box.at[side];
  }

  math::Edges<Floats> vectors() const {
    return {{load(edges[0]), load(edges[1]), load(edges[2]), load(edges[3])}};
  }
};

/// Transposes the box channels of `kLanes` anchors.
class BinLanes {
 public:
  template <class T>
  void read(int lane, const T* channels) {
#pragma GCC unroll 16
    for (int channel = 0; channel < math::kBoxChannels; ++channel) {
      values_[channel][lane] = static_cast<float>(channels[channel]);
    }
  }

  template <class T>
  void write(int lane, T* channels) const {
#pragma GCC unroll 4
    for (int channel = 0; channel < math::kBoxChannels; ++channel) {
      channels[channel] = T(values_[channel][lane]);
    }
  }

  math::Bins<Floats> bins(int side) const {
    math::Bins<Floats> result;
    for (int bin = 0; bin < kDistanceBins; ++bin) {
      result.at[bin] = load(values_[side * kDistanceBins + bin]);
    }
    return result;
  }

  void set_bins(int side, const math::Bins<Floats>& bins) {
    for (int bin = 0; bin < kDistanceBins; ++bin) {
      store(bins.at[bin], values_[side * kDistanceBins + bin]);
    }
  }

 private:
  HWY_ALIGN float values_[math::kBoxChannels][kLanes] = {};
};

/// Sets `boxes[i]` to the box of the anchor `anchor_at(i)`, for each i below `count`.
template <class T, class AnchorAt>
void decode_boxes(const DetectionHead& head, int count, const AnchorAt& anchor_at,
                  math::Edges<float>* boxes) {
  BinLanes logits;
  AnchorPoint points[kLanes];
  for (int first = 0; first < count; first += kLanes) {
    const int lanes = std::min(kLanes, count - first);
    for (int lane = 0; lane < lanes; ++lane) {
      const Anchor anchor = anchor_at(first + lane);
      points[lane] = point_of(head, anchor);
      logits.read(lane, channels_at<T>(head.items[anchor.level].box_logits, anchor));
    }
    for (int side = 0; side < math::kSides; ++side) {
      float distances[kLanes];
      store(math::side_distribution(logits.bins(side)).distance, distances);
      for (int lane = 0; lane < lanes; ++lane) {
        boxes[first + lane].at[side] = math::edge_at(points[lane], side, distances[lane]);
      }
    }
  }
}

}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
