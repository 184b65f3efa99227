#include "io/class_loader.h"

#include "io/shuffle.h"

namespace rankfold {

ClassLoader::ClassLoader(const Device& device, const LabelledPictures& pictures, InputScale scale,
                         DType precision)
    : size_(pictures.size()),
      scale_(scale),
      precision_(precision),
      pixels_(Tensor::allocate_array<uint8_t[LabelledPictures::kBytes]>(device, size_)),
      labels_(Tensor::allocate_array<int32_t>(device, size_)),
      crops_(device, size_) {
  pixels_.upload_array<uint8_t>(pictures.pixels);
  labels_.upload_array<int32_t>(pictures.labels);
}

void ClassLoader::begin_epoch(const Random& random, bool augments) const {
  constexpr int kFarthest = 4;
  std::vector<Crop> crops;
  for (const int picture : shuffled_indices(size_, random.fork("order"))) {
    Random own = random.fork("sample").fork(picture);
    const auto shift = [&] {
      return static_cast<int8_t>(own.below(2 * kFarthest + 1) - kFarthest);
    };
    crops.push_back(augments ? Crop{picture, shift(), shift(), own.chance(0.5F)} : Crop{picture});
  }
  crops_.reset(crops);
}

void ClassLoader::rewind() const {
  std::vector<Crop> crops(size_);
  for (int picture = 0; picture < size_; ++picture) crops[picture].picture = picture;
  crops_.reset(crops);
}

ClassLoader::Batch ClassLoader::record_next(Tape& tape, int count) const {
  require(count > 0 && count <= size_, "loader: cannot take {} of {} samples", count, size_);
  constexpr int kSide = LabelledPictures::kSide;
  const Tensor crops = crops_.pop(tape, "input.crops", count);
  Batch batch{Tensor::planned({count, kSide, kSide, Image::kChannels}, precision_),
              Tensor::planned_array<int32_t>(count)};
  tape.launch("input.crop", [=, pixels = pixels_, labels = labels_, scale = scale_](Binder& bind) {
    return CropSamples{.pixels = bind.read<uint8_t>(pixels),
                       .stored_labels = bind.read<int32_t>(labels),
                       .crops = bind.read<Crop>(crops),
                       .scale = scale,
                       .images = bind.write(batch.images),
                       .labels = bind.write<int32_t>(batch.labels)};
  });
  return batch;
}

}  // namespace rankfold
