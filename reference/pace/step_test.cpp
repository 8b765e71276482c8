#include "assay/reference/pace/step.h"

#include <gmock/gmock.h>

#include "assay/reference/delta/prefill.h"
#include "assay/reference/pace/testing.h"

namespace assay::pace {
namespace {

struct RoundsNothing {
  static Vector<double> key(const Vector<double>& x) { return x; }
  static Vector<double> value(const Vector<double>& x) { return x; }
  Vector<double> state(const Vector<double>& x) {
    ++flushes;
    return x;
  }

  int64_t flushes = 0;
};

TEST(Step, WithRoundingOffIsThePlainRecurrenceForEveryPeriod) {
  constexpr int64_t kTokens = 37;
  TensorMap inputs = samples::tokens(1, kTokens);
  inputs.erase("slots");
  inputs["initial_state"] = samples::normal(Random(2), {1, 2, 8, 16});
  const TensorMap plain = delta::prefill(delta::PrefillProblem(inputs, {{"scale", 0.5}}));
  // The first head's.
  const auto row = [](const Tensor& tensor, int64_t index) {
    return tensor.slice(0, index, index + 1).slice(1, 0, 1).values();
  };
  const auto near = [](const Vector<double>& x) {
    return testing::Pointwise(testing::DoubleNear(1e-13), x);
  };
  for (int64_t period = 1; period <= 32; ++period) {
    Buffered<double> head{row(inputs.at("initial_state"), 0), {}};
    RoundsNothing keeper;
    for (int64_t t = 0; t < kTokens; ++t) {
      const Token<double> token{row(inputs.at("q"), t),    row(inputs.at("k"), t),
                                row(inputs.at("v"), t),    row(inputs.at("beta"), t)[0],
                                row(inputs.at("g"), t)[0], 0.5};
      ASSERT_THAT(step(head, token, period, Form<double>{}, keeper), near(row(plain.at("o"), t)))
          << "period " << period << ", token " << t;
    }
    EXPECT_THAT(folded(head, Form<double>{}), near(row(plain.at("final_state"), 0))) << period;
    EXPECT_EQ(keeper.flushes, kTokens / period);
    EXPECT_EQ(std::ssize(head.updates), kTokens % period);
  }
}

}  // namespace
}  // namespace assay::pace
