#include "output.h"

#include "json.h"
#include "train/progress.h"

namespace rankfold::cli {
namespace {

Json scores_of(const auto& metrics) {
  return {{"precision", metrics.precision}, {"recall", metrics.recall},
          {"map50", metrics.map50},         {"map50_95", metrics.map50_95},
          {"images", metrics.images},       {"instances", metrics.instances}};
}

Json to_json(const DetectionMetrics& metrics, const std::vector<std::string>& names,
             double seconds) {
  Json object = scores_of(metrics);
  object["seconds"] = seconds;
  object["protocol"] = "ultralytics";
  object["classes"] = Json::array();
  for (const ClassMetrics& one : metrics.classes) {
    Json row{{"class", one.class_id}, {"name", names[one.class_id]}};
    row.update(scores_of(one));
    object["classes"].push_back(row);
  }
  return object;
}

Json scores_of(const ClassScores& scores) {
  return {{"precision", scores.precision},
          {"recall", scores.recall},
          {"specificity", scores.specificity},
          {"f1", scores.f1},
          {"images", scores.pictures}};
}

Json to_json(const ClassificationMetrics& metrics, const std::vector<std::string>& names,
             double seconds) {
  Json object{{"accuracy", metrics.accuracy}, {"top5", metrics.top5}, {"loss", metrics.loss}};
  object.update(scores_of(metrics.macro));
  object["seconds"] = seconds;
  for (size_t id = 0; id < names.size(); ++id) {
    Json row{{"class", id}, {"name", names[id]}};
    row.update(scores_of(metrics.classes[id]));
    object["classes"].push_back(row);
  }
  object["confusion"] = metrics.confusion;
  return object;
}

void print_validation(const auto& result, double seconds, bool as_json,
                      const Json& more = Json::object()) {
  if (!as_json) return fmt::print("{}", format_table(result.metrics, result.class_names));
  Json object = to_json(result.metrics, result.class_names, seconds);
  object.update(more);
  print_json(object);
}

void print_training(const auto& result, double seconds, bool as_json) {
  say("Trained in {}. The best epoch is {}; its weights and the results are in {}",
      format_duration(seconds), result.best_epoch, result.folder.string());
  print_validation(result, seconds, as_json,
                   {{"best_epoch", result.best_epoch}, {"folder", result.folder.string()}});
}

}  // namespace

void print(const YoloTrainingResult& result, double seconds, bool as_json) {
  print_training(result, seconds, as_json);
}

void print(const ClassifierTrainingResult& result, double seconds, bool as_json) {
  print_training(result, seconds, as_json);
}

void print(const YoloValidationResult& result, double seconds, bool as_json) {
  print_validation(result, seconds, as_json);
}

void print(const ClassifierValidationResult& result, double seconds, bool as_json) {
  print_validation(result, seconds, as_json);
}

void print(const ClassifierPredictionResult& result, bool as_json) {
  Json images = Json::array();
  for (const auto& [path, size, guesses] : result.pictures) {
    Json classes = Json::array();
    std::string line;
    for (const auto& [class_id, confidence] : guesses) {
      const std::string& name = result.class_names[class_id];
      classes.push_back({{"class", class_id}, {"name", name}, {"confidence", confidence}});
      line += fmt::format("{}{} {:.2f}", line.empty() ? "" : ", ", name, confidence);
    }
    if (!as_json) fmt::print("{}: {}\n", path.string(), line);
    images.push_back({{"path", path.string()},
                      {"width", size.width},
                      {"height", size.height},
                      {"classes", classes}});
  }
  if (as_json) print_json({{"images", images}});
}

void print(const YoloPredictionResult& result, bool as_json) {
  Json images = Json::array();
  for (const PredictedPicture& picture : result.pictures) {
    Json detections = Json::array();
    std::map<int, int> counts;
    for (const auto& [box, class_id, confidence] : picture.detections) {
      ++counts[class_id];
      detections.push_back({{"class", class_id},
                            {"name", result.class_names[class_id]},
                            {"confidence", confidence},
                            {"box", {box.x1, box.y1, box.x2, box.y2}}});
    }
    if (as_json) {
      images.push_back({{"path", picture.path.string()},
                        {"width", picture.size.width},
                        {"height", picture.size.height},
                        {"detections", detections}});
      continue;
    }
    std::string found;
    for (const auto& [class_id, count] : counts) {
      found +=
          fmt::format("{}{} {}", found.empty() ? "" : ", ", count, result.class_names[class_id]);
    }
    fmt::print("{}: {}\n", picture.path.string(), found.empty() ? "nothing" : found);
  }
  if (as_json) print_json({{"images", images}});
}

void print(const BenchmarkResult& result, int batch, bool as_json) {
  const double megabytes = static_cast<double>(result.peak_bytes) / (1U << 20U);
  if (as_json) {
    Json object{{"images_per_s", batch / result.seconds},
                {"ms", 1e3 * result.seconds},
                {"parameters", result.parameters},
                {"gflops", result.gflops},
                {"peak_memory_mb", megabytes},
                {"device", result.device},
                {"precision", name_of(result.precision)}};
    for (const Program::Timing& launch : result.launches) {
      object["launches"].push_back({{"name", launch.name}, {"ms", 1e3 * launch.seconds}});
    }
    return print_json(object);
  }
  for (const Program::Timing& launch : result.launches) {
    fmt::print("{:10.1f} us  {}\n", 1e6 * launch.seconds, launch.name);
  }
  fmt::print("{:.3f} ms a step, {:.1f} images/s, {} parameters, {:.2f} GFLOP forward, {:.0f} MB\n",
             1e3 * result.seconds, batch / result.seconds, result.parameters, result.gflops,
             megabytes);
}

}  // namespace rankfold::cli
