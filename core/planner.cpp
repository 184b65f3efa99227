#include "core/planner.h"

#include <algorithm>
#include <map>
#include <set>

namespace rankfold {
namespace {

constexpr size_t kBufferAlignment = 256;

using Launches = std::vector<std::vector<Access>>;

struct Use {
  int launch;
  Access access;
};

/// Every use of each storage, in the order of the launches.
using Uses = std::map<const Storage*, std::vector<Use>>;

std::vector<Plan::Buffer> find_lifetimes(const Launches& launches, const Uses& uses) {
  std::vector<Plan::Buffer> buffers;
  std::set<const Storage*> seen;
  for (const auto& accesses : launches) {
    for (const Access& access : accesses) {
      Storage* storage = access.region.storage;
      if (!storage->is_planned() || !seen.insert(storage).second) continue;
      buffers.push_back({.storage = storage,
                         .bytes = round_up(storage->readable_bytes(), kBufferAlignment),
                         .first_launch = uses.at(storage).front().launch,
                         .last_launch = uses.at(storage).back().launch});
    }
  }
  return buffers;
}

/// Largest first, each buffer takes the lowest offset that is free throughout its life.
size_t assign_offsets(std::vector<Plan::Buffer>& buffers, int reuse_delay) {
  std::ranges::stable_sort(buffers, std::greater{}, &Plan::Buffer::bytes);
  std::multimap<size_t, const Plan::Buffer*> placed;
  size_t arena_bytes = 0;
  for (Plan::Buffer& buffer : buffers) {
    for (const auto& [offset, other] : placed) {
      if (buffer.offset + buffer.bytes <= offset) break;
      const bool live_together = buffer.first_launch <= other->last_launch + reuse_delay &&
                                 other->first_launch <= buffer.last_launch + reuse_delay;
      if (live_together) buffer.offset = std::max(buffer.offset, offset + other->bytes);
    }
    placed.emplace(buffer.offset, &buffer);
    arena_bytes = std::max(arena_bytes, buffer.offset + buffer.bytes);
  }
  return arena_bytes;
}

void add_data_hazards(const Uses& uses, std::vector<std::set<int>>& after) {
  for (const auto& [storage, history] : uses) {
    for (auto use = history.begin(); use != history.end(); ++use) {
      for (auto earlier = std::make_reverse_iterator(use); earlier != history.rend(); ++earlier) {
        const Access& before = earlier->access;
        if (earlier->launch == use->launch || !before.region.overlaps(use->access.region)) continue;
        if (before.writes || use->access.writes) after[use->launch].insert(earlier->launch);
        // That writer has itself waited for everything before it.
        if (before.writes && before.region.covers(use->access.region)) break;
      }
    }
  }
}

/// Whoever writes a buffer waits for all who used its memory before.
void add_reuse_hazards(const std::vector<Plan::Buffer>& buffers, const Uses& uses,
                       std::vector<std::set<int>>& after) {
  for (const Plan::Buffer& buffer : buffers) {
    for (const Plan::Buffer& former : buffers) {
      const bool share_memory = former.offset < buffer.offset + buffer.bytes &&
                                buffer.offset < former.offset + former.bytes;
      if (!share_memory || former.last_launch >= buffer.first_launch) continue;
      for (const Use& use : uses.at(buffer.storage)) {
        if (!use.access.writes) continue;
        for (const Use& old : uses.at(former.storage)) after[use.launch].insert(old.launch);
      }
    }
  }
}

/// The transitive reduction: every edge of a CUDA graph costs time at each replay.
std::vector<std::vector<int>> drop_implied(const std::vector<std::set<int>>& after) {
  const size_t count = after.size();
  std::vector<std::vector<int>> direct(count);
  std::vector<std::vector<char>> ancestors(count);
  for (size_t launch = 0; launch < count; ++launch) {
    std::vector<char>& known = ancestors[launch];
    known.resize(launch);
    for (auto earlier = after[launch].rbegin(); earlier != after[launch].rend(); ++earlier) {
      if (known[*earlier] != 0) continue;
      direct[launch].push_back(*earlier);
      std::ranges::transform(ancestors[*earlier], known, known.begin(), std::bit_or{});
      known[*earlier] = 1;
    }
  }
  return direct;
}

}  // namespace

Plan make_plan(const Launches& launches, int reuse_delay) {
  Uses uses;
  for (int launch = 0; launch < std::ssize(launches); ++launch) {
    for (const Access& access : launches[launch]) {
      uses[access.region.storage].push_back({launch, access});
    }
  }

  Plan plan{.buffers = find_lifetimes(launches, uses)};
  plan.arena_bytes = assign_offsets(plan.buffers, reuse_delay);

  std::vector<std::set<int>> after(launches.size());
  add_data_hazards(uses, after);
  add_reuse_hazards(plan.buffers, uses, after);
  plan.dependencies = drop_implied(after);
  return plan;
}

}  // namespace rankfold
