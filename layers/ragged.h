// The tensors behind a kernel's `Ragged` lists.
#pragma once

#include <algorithm>
#include <vector>

#include "core/binder.h"
#include "core/error.h"
#include "kernels/labels.h"

namespace rankfold {

template <class Item>
class RaggedTensor {
 public:
  RaggedTensor() = default;

  static RaggedTensor planned(int images, int capacity) {
    return {Tensor::planned_array<Item>(images * capacity), Tensor::planned_array<int>(images)};
  }

  static RaggedTensor allocate(const Device& device, int images, int capacity) {
    return {Tensor::allocate_array<Item>(device, images * capacity),
            Tensor::allocate_array<int>(device, images)};
  }

  int images() const { return counts_.shape().w; }
  int capacity() const { return items_.shape().w / images(); }

  Ragged<Item> read(Binder& bind) const { return view(bind.read(items_), bind.read(counts_)); }
  Ragged<Item> write(Binder& bind) const { return view(bind.write(items_), bind.write(counts_)); }

  void upload(const std::vector<std::vector<Item>>& lists) const {
    std::vector<Item> items(lists.size() * capacity());
    std::vector<int> counts;
    for (const std::vector<Item>& list : lists) {
      require(std::ssize(list) <= capacity(), "ragged: {} items exceed the capacity of {}",
              list.size(), capacity());
      std::ranges::copy(list, items.begin() + counts.size() * capacity());
      counts.push_back(static_cast<int>(list.size()));
    }
    items_.upload_array<Item>(items);
    counts_.upload_array<int>(counts);
  }

  std::vector<std::vector<Item>> download() const {
    const std::vector<Item> items = items_.download_array<Item>(items_.shape().w);
    std::vector<std::vector<Item>> lists;
    for (const int count : counts_.download_array<int>(images())) {
      const auto first = items.begin() + lists.size() * capacity();
      lists.emplace_back(first, first + count);
    }
    return lists;
  }

 private:
  RaggedTensor(Tensor items, Tensor counts)
      : items_(std::move(items)), counts_(std::move(counts)) {}

  Ragged<Item> view(const View& items, const View& counts) const {
    return {.items = items.as<Item>(), .counts = counts.as<int>(), .capacity = capacity()};
  }

  Tensor items_;
  Tensor counts_;
};

}  // namespace rankfold
