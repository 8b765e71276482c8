#include "assay/properties/delta/handover.h"

#include "assay/properties/engine/tester.h"
#include "assay/properties/stream/slices.h"
#include "assay/properties/stream/workloads.h"

namespace assay::delta {

std::optional<std::string> fault_in_handover(const Target& prefill, const Target& decode) {
  constexpr int64_t kDecoded = 9;
  const Settings knobs = prefill_workloads().front().knobs.with({{"lengths", Integers{140, 10, 73}},
                                                                 {"key_heads", int64_t{1}},
                                                                 {"updates", int64_t{2}},
                                                                 {"l2norm", true}});
  const Calls whole =
      prefill.operation().generate({prefill.operation().name, "slow-decay", 0, knobs});
  const PrefillProblem stream = problem_of(whole.front());
  const auto cut = [](int64_t length) { return length - kDecoded; };
  const std::vector<Piece> tails = pieces_of(stream, cut, std::identity{});

  const Call prompt =
      select_pieces(whole.front(), pieces_of(stream, [](int64_t) { return int64_t{0}; }, cut));
  const TensorMap first = LocalRunner(prefill).run({{prompt}}).front();
  Call step = select_pieces(whole.front(), tails);
  step.inputs["pool"] = first.at("final_state");
  step.inputs["slots"] = Tensor(DType::int32, {3}, {0, 1, 2});
  const TensorMap second = LocalRunner(decode).run({{step}}).front();

  const Results joined{{{"o", join_outputs(first.at("o"), second.at("o"), tails)},
                        {"final_state", second.at("pool")}}};
  const Judgement judgement =
      Judge(prefill.operation(), whole).judge(joined, prefill.declaration.precision);
  if (judgement.finding) return judgement.finding->summary;
  return judgement.conclusive() ? std::nullopt : std::optional<std::string>("inconclusive");
}

}  // namespace assay::delta
