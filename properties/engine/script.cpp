#include "assay/properties/engine/script.h"

#include <nlohmann/json.hpp>

#include "assay/core/safetensors.h"

namespace assay {
namespace {

// The order of the results is that in which a function returns them.
using Json = nlohmann::ordered_json;

bool is_one_calls_fault(const Job& job, const Finding& finding) {
  if (job.calls.size() != 1 || job.candidate != 0) return false;
  // A script has no guard bands, but can see that an input has changed.
  if (finding.check == "guard") return finding.summary.starts_with("the kernel changed its input");
  return finding.check == "verdict" || finding.check == "error" || finding.check == "crash" ||
         finding.check == "hang";
}

void add_call(TensorFile& file, Json& contents, const Operation& operation, const Job& job) {
  const Call& call = job.calls.front();
  for (const char* part : {"options", "inputs", "layouts", "results"})
    contents[part] = Json::object();
  for (const auto& [name, value] : call.options)
    contents["options"][name] = operation.option_number(call.options, name);
  const auto add_result = [&](const std::string& name, DType dtype, const Shape& shape) {
    contents["results"][name] = {{"dtype", name_of(dtype)}, {"shape", shape}};
  };
  const TensorTypes outputs = operation.outputs(call);
  for (const TensorSpec& spec : operation.tensors) {
    const auto output = outputs.find(spec.name);
    if (output != outputs.end()) add_result(spec.name, output->second.dtype, output->second.shape);
  }
  for (const TensorSpec& spec : operation.tensors) {
    if (!call.inputs.contains(spec.name)) continue;
    const Tensor& input = file.tensors["input." + spec.name] = call.inputs.at(spec.name);
    contents["inputs"][spec.name] = name_of(input.dtype());
    if (spec.role == Role::in_out) add_result(spec.name, input.dtype(), input.shape());
    if (!spec.strided || job.layout.of(spec.name) == Layout::contiguous) continue;
    const Placement placement = place(input.shape(), job.layout.of(spec.name));
    contents["layouts"][spec.name] = {placement.strides, placement.offset};
  }
}

// False if the tensor that failed has a rule that stored numbers cannot express.
bool add_expectations(TensorFile& file, Json& contents, const Tester& tester, const Job& job) {
  const Operation& operation = tester.target().operation();
  const Precision precision = tester.target().declaration.precision_for(job.calls);
  const Results results = tester.run(job);
  Judge judge(operation, job.calls);
  const std::optional<Finding> finding = judge.judge(results, precision).finding;
  if (!finding) return false;
  const TensorMap budgets = judge.row_budgets(results, precision);
  for (const auto& [name, truth] : judge.truth().front()) {
    const bool is_exact = operation.judge_kind(name, truth) == JudgeKind::exact;
    if (truth.size() == 0 || (!is_exact && !budgets.contains(name))) continue;
    const Shape& shape = is_exact ? truth.shape() : budgets.at(name).shape();
    std::vector<double> allowed(element_count(shape));
    for (int64_t i = 0; i < std::ssize(allowed); ++i) {
      const double exactly = std::isfinite(truth.get(i)) ? 0 : INFINITY;
      allowed[i] = is_exact ? exactly : kBudgetLimit * budgets.at(name).get(i);
    }
    file.tensors["truth." + name] = truth.to(DType::fp64);
    file.tensors["allowed." + name] = Tensor(DType::fp64, shape, allowed);
  }
  contents["tensor"] = finding->tensor;
  if (const std::optional<Line>& line = finding->line) {
    contents["line"] = {{"first", line->first},
                        {"count", line->count},
                        {"stride", std::max<int64_t>(line->stride, 1)},
                        {"allowed", kBudgetLimit * line->budget}};
  }
  return file.tensors.contains("truth." + finding->tensor);
}

}  // namespace

std::string write_script(const Tester& tester, const FailingCase& failing,
                         const std::filesystem::path& saved) try {
  const Target& target = tester.target();
  if (!target.kernel.write_script) return "";
  const Job job = tester.job_for(failing.test_case);
  const Finding& finding = failing.finding;
  if (!is_one_calls_fault(job, finding)) return "";
  // A saved case leaves out the tensors of one this large too.
  constexpr double kLargestCase = 256 << 20;
  double bytes = 0;
  for (const auto& [name, input] : job.calls.front().inputs)
    bytes += static_cast<double>(input.bytes().size());
  if (bytes > kLargestCase) return "";

  TensorFile file;
  Json contents{{"check", finding.check}, {"tensor", finding.tensor}, {"summary", finding.summary}};
  add_call(file, contents, target.operation(), job);
  if (finding.check == "verdict" && !add_expectations(file, contents, tester, job)) return "";
  // A kernel's error text may be any bytes.
  file.metadata["contents"] = contents.dump(-1, ' ', true, Json::error_handler_t::replace);
  return target.kernel.write_script(saved, file);
} catch (const Declined&) {
  return "";
} catch (const KernelFault&) {
  return "";
}

}  // namespace assay
