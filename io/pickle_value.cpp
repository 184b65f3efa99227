#include <ranges>

#include "core/error.h"
#include "io/pickle.h"

namespace rankfold {
namespace {

void require_kind(bool matches, const PickleValue& value, std::string_view expected) {
  require_input(matches, "found {} in place of {}", value.description(), expected);
}

}  // namespace

int64_t PickleValue::as_integer() const {
  require_kind(kind == Kind::kInteger, *this, "an integer");
  return integer;
}

std::string_view PickleValue::as_string() const {
  require_kind(kind == Kind::kString, *this, "a string");
  return text;
}

const std::vector<const PickleValue*>& PickleValue::as_sequence() const {
  require_kind(kind == Kind::kTuple || kind == Kind::kList, *this, "a list or a tuple");
  return items;
}

const PickleValue& PickleValue::item(size_t index) const {
  require_input(index < as_sequence().size(), "found {} of {} items in place of at least {}",
                description(), items.size(), index + 1);
  return *items[index];
}

const PickleValue& PickleValue::entry(std::string_view key) const {
  require_kind(kind == Kind::kDict || kind == Kind::kObject, *this, "a dict");
  // A later entry replaces an earlier one.
  for (const auto& [name, value] : std::views::reverse(entries)) {
    if (name->kind == Kind::kString && name->text == key) return *value;
  }
  reject_input("there is no entry '{}'", key);
}

bool PickleValue::is_call_of(std::string_view callee_module, std::string_view callee_name) const {
  return kind == Kind::kObject && callee->kind == Kind::kGlobal &&
         callee->module == callee_module && callee->text == callee_name;
}

const char* PickleValue::description() const {
  constexpr const char* kDescriptions[] = {"None",
                                           "an integer",
                                           "a very long integer",
                                           "a float",
                                           "a string",
                                           "a tuple",
                                           "a list",
                                           "a set",
                                           "a dict",
                                           "a class or function",
                                           "an object",
                                           "a persistent id"};
  static_assert(std::size(kDescriptions) == static_cast<size_t>(Kind::kPersistentId) + 1);
  return kDescriptions[static_cast<int>(kind)];
}

}  // namespace rankfold
