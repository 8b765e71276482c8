// The work of `assay drift` and `assay calibrate`. Both throw InputError before they start on it.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string_view>

#include "assay/drift/capture.h"
#include "assay/reference/pace/scheme.h"

namespace assay::pace::drift {

using Progress = std::function<void(int64_t done, int64_t total, std::string_view activity)>;

struct StudyPlan {
  std::vector<Scheme> schemes{};  // If empty, those of the usual ones that fit the model.
  int64_t prompt = 0;
  // A head choice, for each scheme with wide heads that asks for no other ranking or count.
  std::filesystem::path heads{};
  // What everything else is ranked on. If absent, the capture itself.
  std::optional<Capture> calibration{};
  bool ignore_gates = false;  // In telling whether those two are of the capture's model.
  // For the share of memory, which is left out if the weights are 0.
  double weight_bytes = 0;
  int64_t concurrency = 64;
};

DriftStudy study_drift(const Capture& capture, const StudyPlan& plan,
                       const Progress& progress = {});

HeadChoice calibrate(const Capture& capture, const Scheme& scheme, const Progress& progress = {});

}  // namespace assay::pace::drift
