// The bytes that Python and NumPy write for the values of a CIFAR batch.
#pragma once

#include <string>
#include <vector>

namespace rankfold::test {

/// Writes pieces of a pickle as Python 2 does, or as Python 3 does at a protocol from 2 to 5.
struct PickleWriter {
  int python = 2;
  int protocol = 2;

  static std::string little_endian(uint64_t value, int count) {
    std::string bytes;
    for (int index = 0; index < count; ++index) bytes += static_cast<char>(value >> (8 * index));
    return bytes;
  }

  static std::string sized(char opcode, int count, const std::string& content) {
    return opcode + little_endian(content.size(), count) + content;
  }

  static std::string integer(int value) { return 'J' + little_endian(value, 4); }
  static std::string tuple(const std::string& items) { return '(' + items + 't'; }
  static std::string list(const std::string& items) { return "](" + items + 'e'; }
  static std::string dict(const std::string& entries) { return "}(" + entries + 'u'; }

  std::string text(const std::string& value) const {
    if (python == 2) return sized('U', 1, value);
    return protocol < 4 ? sized('X', 4, value) : sized('\x8C', 1, value) + '\x94';
  }

  std::string global(const std::string& module, const std::string& name) const {
    return protocol < 4 ? 'c' + module + '\n' + name + '\n' : text(module) + text(name) + '\x93';
  }

  std::string bytes(const std::string& value) const {
    if (python == 2 || protocol > 2) return sized(python == 2 ? 'T' : 'B', 4, value);
    std::string utf8;
    for (const unsigned char code : value) {
      if (code >= 0x80) utf8 += static_cast<char>(0xC0 + code / 64);
      utf8 += static_cast<char>(code < 0x80 ? code : 0x80 + code % 64);
    }
    return global("_codecs", "encode") + text(utf8) + text("latin1") + "\x86R";
  }

  std::string array(const std::string& content, const std::vector<int>& shape,
                    const std::string& type = "u1", bool is_column_major = false) const {
    const std::string core = python == 2 ? "numpy.core" : "numpy._core";
    const std::string dtype = global("numpy", "dtype") + text(type) + "\x89\x88\x87R" +
                              tuple(integer(3) + text("|") + "NNN") + 'b';
    std::string lengths;
    for (const int length : shape) lengths += integer(length);
    if (protocol == 5) {
      return global(core + ".numeric", "_frombuffer") +
             tuple(sized('\x96', 8, content) + dtype + tuple(lengths) +
                   text(is_column_major ? "F" : "C")) +
             'R';
    }
    const std::string order = is_column_major ? "\x88" : "\x89";
    return global(core + ".multiarray", "_reconstruct") + global("numpy", "ndarray") +
           tuple(integer(0)) + bytes("b") + "\x87R" +
           tuple(integer(1) + tuple(lengths) + dtype + order + bytes(content)) + 'b';
  }

  std::string file(const std::string& value) const {
    const std::string header = {'\x80', static_cast<char>(protocol)};
    return header + (protocol < 4 ? value + '.' : sized('\x95', 8, value + '.'));
  }
};

inline constexpr PickleWriter kPickleWriters[] = {{2, 2}, {3, 2}, {3, 3}, {3, 4}, {3, 5}};

}  // namespace rankfold::test
