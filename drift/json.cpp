#include <nlohmann/json.hpp>

#include "assay/drift/report.h"

namespace assay {
namespace {

using Json = nlohmann::json;

// JSON has no infinity. The reports of checks use the same stand-in.
double finite(double error) { return error < 1e100 ? error : 1e100; }

Json json_of(const Drift& drift) {
  return {{"frobenius", finite(drift.frobenius)},
          {"column", finite(drift.column)},
          {"output", finite(drift.output)}};
}

Json json_of(double error) { return finite(error); }

Json json_of(const WithControls<double>& ratios) {
  Json json;
  for (size_t i = 0; i < ratios.size(); ++i) json[kControlNames[i]] = ratios[i];
  return json;
}

Json json_of(const Agreement& agreement) {
  return {{"holds", agreement.holds}, {"layers", agreement.layers}};
}

Json json_of(const PaperFinding& finding) {
  return {{"claim", finding.claim},
          {"schemes", finding.schemes},
          {"frobenius", json_of(finding.frobenius)},
          {"column", json_of(finding.column)},
          {"output", json_of(finding.output)}};
}

Json json_of(const SchemeResult& scheme);

template <class Item>
Json json_of(const std::optional<Item>& item) {
  return item ? Json(*item) : Json();
}

template <class Item>
Json json_of(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(json_of(item));
  return list;
}

Json json_of(const SchemeResult& scheme) {
  const ResidentBits& bits = scheme.bits;
  return {{"name", scheme.name},
          {"parts", scheme.parts},
          {"bits",
           {{"state", bits.state},
            {"formula", bits.formula},
            {"resident", bits.resident},
            {"printed", json_of(bits.printed)},
            {"allocated", json_of(bits.allocated)}}},
          {"sequence_bytes", json_of(bits.sequence_bytes)},
          {"memory_share", json_of(scheme.memory_share)},
          {"drift", json_of(scheme.drift)},
          {"by_layer", json_of(scheme.by_layer)},
          {"by_token",
           {{"frobenius", json_of(scheme.by_token.frobenius)},
            {"column", json_of(scheme.by_token.column)}}}};
}

}  // namespace

std::string drift_to_json(const DriftStudy& study) {
  const CaptureSummary& capture = study.capture;
  const Json json{{"format", "assay-drift"},
                  {"version", 1},
                  {"model", capture.model.sizes()},
                  {"capture", capture.counts()},
                  {"prompt", study.prompt},
                  {"schemes", json_of(study.schemes)},
                  {"axis",
                   {{"group", study.axis.group},
                    {"ratios", json_of(study.axis.ratios)},
                    {"by_layer", json_of(study.axis.by_layer)}}},
                  {"findings", json_of(study.findings)},
                  {"notes", study.notes}};
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace assay
