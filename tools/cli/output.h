// What the tools print on standard output: text for people, or exactly one JSON object.
#pragma once

#include "train/benchmark.h"
#include "train/classifier_training.h"
#include "train/classifier_use.h"
#include "train/yolo_prediction.h"
#include "train/yolo_training.h"
#include "train/yolo_validation.h"

namespace rankfold::cli {

void print(const YoloTrainingResult& result, double seconds, bool as_json);
void print(const YoloValidationResult& result, double seconds, bool as_json);
void print(const YoloPredictionResult& result, bool as_json);
void print(const ClassifierTrainingResult& result, double seconds, bool as_json);
void print(const ClassifierValidationResult& result, double seconds, bool as_json);
void print(const ClassifierPredictionResult& result, bool as_json);
void print(const BenchmarkResult& result, int batch, bool as_json);

}  // namespace rankfold::cli
