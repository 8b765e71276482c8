#include "assay/cli/commands.h"

namespace assay::cli {

void add_fuzz_commands(const Parser& /*program*/) {}

}  // namespace assay::cli
