// YOLOv8's training forward pass, from the names and shapes of its tensors alone.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "reference/graph.h"

namespace rankfold::reference {

/// Weights are {outputs, height, width, inputs}.
using NamedValues = std::map<std::string, Value>;

/// The box logits, then the class logits, of each level.
std::vector<std::pair<Value, Value>> yolov8(Graph& graph, const NamedValues& parameters,
                                            const Value& images);

}  // namespace rankfold::reference
