// Python's pickle format, protocols 2 to 5, read as data. Nothing is imported or called.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rankfold {

/// A value that is shared counts wherever it occurs, so these bound any walk over the tree.
inline constexpr int kMostPickleValues = 1'000'000;
inline constexpr int kMostPickleDepth = 200;

/// A node of a `Pickle`. The functions throw `InputError` if it is not of the kind that they need.
struct PickleValue {
  enum class Kind : uint8_t {
    kNone,
    kInteger,       ///< `integer`; True is 1 and False is 0.
    kLongInteger,   ///< Over 64 bits: `text` is its two's complement, the low byte first.
    kFloat,         ///< `real`
    kString,        ///< `text` is bytes, or UTF-8. Python 2 did not tell the two apart.
    kTuple,         ///< `items`
    kList,          ///< `items`
    kSet,           ///< `items`
    kDict,          ///< `entries`
    kGlobal,        ///< The class or function `text` of `module`.
    kObject,        ///< `callee(*arguments)`, then given `items`, `entries` and `state`, if any.
    kPersistentId,  ///< Something kept outside the pickle, which `arguments` identifies.
  };

  Kind kind = Kind::kNone;
  int64_t integer = 0;
  double real = 0;
  std::string_view text;
  std::string_view module;
  std::vector<const PickleValue*> items;
  std::vector<std::pair<const PickleValue*, const PickleValue*>> entries;
  const PickleValue* callee = nullptr;
  const PickleValue* arguments = nullptr;
  const PickleValue* state = nullptr;

  int64_t as_integer() const;
  std::string_view as_string() const;
  /// Of a tuple or a list.
  const std::vector<const PickleValue*>& as_sequence() const;
  const PickleValue& item(size_t index) const;
  /// Of a dict, or of an object that was filled like one.
  const PickleValue& entry(std::string_view key) const;

  bool is_call_of(std::string_view callee_module, std::string_view callee_name) const;

  /// Such as "a list", for messages.
  const char* description() const;
};

class Pickle {
 public:
  /// `bytes` must outlive this. Throws an `InputError` that gives the cause, but no file's name.
  explicit Pickle(std::string_view bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleValue& root() const { return *root_; }

 private:
  class Machine;

  std::deque<PickleValue> values_;
  /// Strings that the pickle does not hold byte for byte.
  std::deque<std::string> decoded_;
  const PickleValue* root_ = nullptr;
};

}  // namespace rankfold
