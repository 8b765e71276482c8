#pragma once

#include "assay/properties/engine/draw.h"
#include "assay/properties/engine/tester.h"

namespace assay {

struct FailingCase {
  Case test_case;
  Finding finding;
};

// Reruns the kernel on ever simpler cases, and returns the last that fails the same check. Cases
// stay within what `source` allows.
FailingCase shrink(const Tester& tester, const RecipeSource& source, FailingCase failing,
                   double seconds);

}  // namespace assay
