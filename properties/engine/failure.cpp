#include "assay/properties/engine/failure.h"

#include <cmath>

#include "assay/core/error.h"
#include "assay/properties/engine/case_file.h"
#include "assay/properties/engine/diagnosis.h"
#include "assay/properties/engine/script.h"
#include "assay/report/text.h"

namespace assay {

Failure write_up(const Tester& tester, const RecipeSource& source, const FailingCase& failing,
                 const std::filesystem::path& folder, const FailingCase* unshrunk) {
  const Target& target = tester.target();
  const auto& [test_case, finding] = failing;
  Failure failure{.family = test_case.recipe.family,
                  .check = finding.check,
                  .tensor = finding.tensor,
                  .summary = finding.summary,
                  .budgets = finding.budgets,
                  .smallest_case = target.operation().phrase(test_case.calls)};
  if (const Family* family = target.operation().family(failure.family))
    failure.family_summary = family->summary;
  if (finding.line && finding.line->signal > 0) {
    constexpr double kNotFinite = 1e100;
    failure.relative_error = std::fmin(finding.line->error / finding.line->signal, kNotFinite);
    failure.rounding_error = std::fmin(finding.line->budget / finding.line->signal, kNotFinite);
  }
  if (LayoutChoice::from(test_case.recipe.knobs).layout != Layout::contiguous) {
    const Settings& knobs = test_case.recipe.knobs;
    const std::string subject = LayoutChoice::from(knobs).subject;
    failure.smallest_case += fmt::format(", {} layout of {}", knobs.text("layout"),
                                         subject == kEveryTensor ? "every tensor" : subject);
  }
  if (!finding.where.empty()) failure.hints.push_back(finding.where);
  constexpr double kSecondsToDiagnose = 4;
  if (!tester.runner().has_lost_device()) {
    for (const std::string& hint : diagnose(tester, source, failing, kSecondsToDiagnose))
      failure.hints.push_back(hint);
  }
  // Shrinking can leave so little of a gross fault that it would pass for rounding.
  const auto looser = looser_class_hint(tester, failing);
  if (looser && (unshrunk == nullptr || looser == looser_class_hint(tester, *unshrunk))) {
    failure.hints.push_back(*looser);
  }
  if (folder.empty()) return failure;

  const std::filesystem::path path = folder / file_name(test_case);
  try {
    write_safetensors(path, to_file(test_case));
  } catch (const InputError& error) {
    // The verdict is worth more than the file.
    failure.hints.push_back(fmt::format("the case was not saved: {}", error.what()));
    return failure;
  }
  failure.file = path.string();
  std::vector<std::string> words{"assay", "replay", failure.file,
                                 target.kernel.address.empty() ? "TARGET" : target.kernel.address};
  words.insert(words.end(), target.flags.begin(), target.flags.end());
  failure.command = shell_command(words);
  try {
    // A script would leave the choice of a candidate to the tuner.
    if (!test_case.recipe.knobs.has("candidate"))
      failure.script = write_script(tester, failing, path);
  } catch (const InputError& error) {
    failure.hints.push_back(fmt::format("no script was written: {}", error.what()));
  }
  return failure;
}

}  // namespace assay
