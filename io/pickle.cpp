// A pickle is a program for a stack machine. Here each instruction only adds to a tree of values.
#include "io/pickle.h"

#include <bit>
#include <charconv>

#include "core/error.h"

namespace rankfold {
namespace {

using Kind = PickleValue::Kind;

/// Named as in Python's pickletools.
enum class Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kInt = 'I',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kNewObj = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8A,
  kLong4 = 0x8B,
  kShortBinUnicode = 0x8C,
  kBinUnicode8 = 0x8D,
  kBinBytes8 = 0x8E,
  kEmptySet = 0x8F,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
  kByteArray8 = 0x96,
};

uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t index = 0; index < bytes.size(); ++index) {
    value |= uint64_t{static_cast<uint8_t>(bytes[index])} << (8 * index);
  }
  return value;
}

PickleValue signed_integer(std::string_view bytes) {
  if (bytes.size() > sizeof(int64_t)) return {.kind = Kind::kLongInteger, .text = bytes};
  if (bytes.empty()) return {.kind = Kind::kInteger};
  const size_t spare_bits = 64 - 8 * bytes.size();
  return {.kind = Kind::kInteger,
          .integer = static_cast<int64_t>(little_endian(bytes) << spare_bits) >> spare_bits};
}

/// How Python 2 writes an integer that needs more than 32 bits.
int64_t decimal_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  require_input(error == std::errc() && end == text.end(), "an integer is malformed");
  return value;
}

std::string latin1_of(std::string_view utf8) {
  std::string bytes;
  bytes.reserve(utf8.size());
  for (size_t index = 0; index < utf8.size(); ++index) {
    unsigned code = static_cast<uint8_t>(utf8[index]);
    if (code >= 0x80) {
      if ((code != 0xC2 && code != 0xC3) || ++index == utf8.size()) {
        reject_input("a string of bytes is not Latin-1");
      }
      code = (code << 6U) | (static_cast<uint8_t>(utf8[index]) & 0x3FU);
    }
    bytes += static_cast<char>(code);
  }
  return bytes;
}

void count_value(int& count) {
  require_input(++count <= kMostPickleValues, "the pickle has more than {} values",
                kMostPickleValues);
}

void check_depth(size_t depth) {
  require_input(depth <= kMostPickleDepth, "values nest more than {} deep, or hold themselves",
                kMostPickleDepth);
}

/// Through the memo, a few bytes can describe an endless tree or a vast one.
void check_tree(const PickleValue* value, int depth, int& count) {
  if (value == nullptr) return;
  check_depth(depth);
  count_value(count);
  const auto check = [&](const PickleValue* part) { check_tree(part, depth + 1, count); };
  for (const PickleValue* part : {value->callee, value->arguments, value->state}) check(part);
  for (const PickleValue* item : value->items) check(item);
  for (const auto& [key, entry] : value->entries) {
    check(key);
    check(entry);
  }
}

}  // namespace

class Pickle::Machine {
 public:
  Machine(Pickle& pickle, std::string_view bytes)
      : pickle_(pickle), rest_(bytes), bytes_left_to_decode_(bytes.size()) {}

  const PickleValue* run() {
    require_input(rest_.size() >= 2 && next_opcode() == Opcode::kProto,
                  "not a pickle of protocol 2 to 5");
    const uint64_t protocol = number(1);
    require_input(2 <= protocol && protocol <= 5, "pickle protocol {} is not one of 2 to 5",
                  protocol);
    for (Opcode opcode = next_opcode(); opcode != Opcode::kStop; opcode = next_opcode()) {
      step(opcode);
    }
    require_input(stack_.size() == 1 && marks_.empty(), "the pickle ends before its value does");
    return stack_.back();
  }

 private:
  using Values = std::vector<const PickleValue*>;

  void step(Opcode opcode) {
    // clang-format off
    switch (opcode) {
      case Opcode::kFrame: take(8); return;  // Only a hint for buffering.
      case Opcode::kMark: marks_.push_back(stack_.size()); return check_depth(marks_.size());

      case Opcode::kNone: return add({});
      case Opcode::kNewFalse: return add_integer(0);
      case Opcode::kNewTrue: return add_integer(1);
      case Opcode::kBinInt1: return add_integer(number(1));
      case Opcode::kBinInt2: return add_integer(number(2));
      case Opcode::kInt: return add_integer(decimal_integer(line()));
      case Opcode::kBinInt: return add(signed_integer(take(4)));
      case Opcode::kLong1: return add(signed_integer(take(number(1))));
      case Opcode::kLong4: return add(signed_integer(take(number(4))));
      case Opcode::kBinFloat:
        return add({.kind = Kind::kFloat,
                    .real = std::bit_cast<double>(__builtin_bswap64(number(8)))});

      case Opcode::kShortBinString: case Opcode::kShortBinBytes: case Opcode::kShortBinUnicode:
        return add_string(take(number(1)));
      case Opcode::kBinString: case Opcode::kBinBytes: case Opcode::kBinUnicode:
        return add_string(take(number(4)));
      case Opcode::kByteArray8: case Opcode::kBinBytes8: case Opcode::kBinUnicode8:
        return add_string(take(number(8)));

      case Opcode::kEmptyTuple: return add({.kind = Kind::kTuple});
      case Opcode::kEmptyList: return add({.kind = Kind::kList});
      case Opcode::kEmptySet: return add({.kind = Kind::kSet});
      case Opcode::kEmptyDict: return add({.kind = Kind::kDict});
      case Opcode::kTuple1: return add({.kind = Kind::kTuple, .items = pop(1)});
      case Opcode::kTuple2: return add({.kind = Kind::kTuple, .items = pop(2)});
      case Opcode::kTuple3: return add({.kind = Kind::kTuple, .items = pop(3)});
      case Opcode::kTuple: return add({.kind = Kind::kTuple, .items = pop_to_mark()});
      case Opcode::kFrozenSet: return add({.kind = Kind::kSet, .items = pop_to_mark()});
      case Opcode::kAppend: return append(Kind::kList, pop(1));
      case Opcode::kAppends: return append(Kind::kList, pop_to_mark());
      case Opcode::kAddItems: return append(Kind::kSet, pop_to_mark());
      case Opcode::kSetItem: return set_entries(pop(2));
      case Opcode::kSetItems: return set_entries(pop_to_mark());

      case Opcode::kGlobal: {
        const std::string_view module = line();
        return add({.kind = Kind::kGlobal, .text = line(), .module = module});
      }
      case Opcode::kStackGlobal: {
        const Values names = pop(2);
        return add({.kind = Kind::kGlobal, .text = names[1]->as_string(),
                    .module = names[0]->as_string()});
      }
      case Opcode::kReduce: case Opcode::kNewObj: return add_object(pop(2));
      case Opcode::kBuild: return set_state(pop(1)[0]);
      case Opcode::kBinPersId: return add({.kind = Kind::kPersistentId, .arguments = pop(1)[0]});

      case Opcode::kMemoize: return remember(memo_.size());
      case Opcode::kBinPut: return remember(number(1));
      case Opcode::kLongBinPut: return remember(number(4));
      case Opcode::kBinGet: return recall(number(1));
      case Opcode::kLongBinGet: return recall(number(4));

      default: reject_input("the pickle is damaged, or uses the unsupported opcode {:#04x}",
                            static_cast<unsigned>(opcode));
    }
    // clang-format on
  }

  std::string_view take(uint64_t count) {
    require_input(count <= rest_.size(), "the pickle is cut off");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint64_t number(int bytes) { return little_endian(take(bytes)); }
  Opcode next_opcode() { return static_cast<Opcode>(number(1)); }

  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

  void push(PickleValue* value) {
    count_value(pushed_);
    stack_.push_back(value);
  }

  void require_operands(size_t count) const {
    require_input(stack_.size() >= (marks_.empty() ? 0 : marks_.back()) + count,
                  "the pickle is damaged: an opcode lacks an operand");
  }

  PickleValue& top() {
    require_operands(1);
    return *stack_.back();
  }

  Values pop(size_t count) {
    require_operands(count);
    Values values(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return values;
  }

  Values pop_to_mark() {
    require_input(!marks_.empty(), "the pickle is damaged: an opcode lacks its mark");
    Values values = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return values;
  }

  void add(PickleValue value) { push(&pickle_.values_.emplace_back(std::move(value))); }
  void add_integer(int64_t integer) { add({.kind = Kind::kInteger, .integer = integer}); }
  void add_string(std::string_view text) { add({.kind = Kind::kString, .text = text}); }

  void add_object(const Values& call) {
    PickleValue object{.kind = Kind::kObject, .callee = call[0], .arguments = call[1]};
    const bool has_arguments = !object.arguments->as_sequence().empty();
    // Protocol 2 has no opcode for Python 3's bytes, which spells them as one of these two calls.
    if (object.is_call_of("__builtin__", "bytes") && !has_arguments) return add_string("");
    if (!object.is_call_of("_codecs", "encode") ||
        object.arguments->item(1).as_string() != "latin1") {
      return add(std::move(object));
    }
    const std::string_view text = object.arguments->item(0).as_string();
    require_input(text.size() <= bytes_left_to_decode_, "the pickle repeats a string too often");
    bytes_left_to_decode_ -= text.size();
    add_string(pickle_.decoded_.emplace_back(latin1_of(text)));
  }

  /// The top value, which is about to be added to. An object may stand in for any container.
  PickleValue& target(Kind kind) {
    PickleValue& value = top();
    require_input(value.kind == kind || value.kind == Kind::kObject,
                  "the pickle is damaged: an opcode does not apply to {}", value.description());
    return value;
  }

  void append(Kind kind, const Values& values) {
    Values& items = target(kind).items;
    items.insert(items.end(), values.begin(), values.end());
  }

  void set_entries(const Values& keys_and_values) {
    require_input(keys_and_values.size() % 2 == 0, "the pickle is damaged: a key lacks its value");
    PickleValue& dict = target(Kind::kDict);
    for (size_t index = 0; index < keys_and_values.size(); index += 2) {
      dict.entries.emplace_back(keys_and_values[index], keys_and_values[index + 1]);
    }
  }

  void set_state(const PickleValue* state) { target(Kind::kObject).state = state; }

  void remember(uint64_t index) {
    require_input(index < kMostPickleValues, "memo entry {} is past the limit of {}", index,
                  kMostPickleValues);
    if (index >= memo_.size()) memo_.resize(index + 1);
    memo_[index] = &top();
  }

  void recall(uint64_t index) {
    require_input(index < memo_.size() && memo_[index] != nullptr,
                  "the pickle is damaged: memo entry {} is not set", index);
    push(memo_[index]);
  }

  Pickle& pickle_;
  std::string_view rest_;
  size_t bytes_left_to_decode_;
  int pushed_ = 0;
  std::vector<PickleValue*> stack_;
  /// The stack's size at each open mark.
  std::vector<size_t> marks_;
  std::vector<PickleValue*> memo_;
};

Pickle::Pickle(std::string_view bytes) {
  root_ = Machine(*this, bytes).run();
  int count = 0;
  check_tree(root_, 1, count);
}

}  // namespace rankfold
