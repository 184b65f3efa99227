// The one JSON object that a tool prints when asked.
#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace rankfold::cli {

using Json = nlohmann::ordered_json;

inline void print_json(const Json& object) {
  // File names need not be UTF-8, but JSON must.
  fmt::print("{}\n", object.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace rankfold::cli
