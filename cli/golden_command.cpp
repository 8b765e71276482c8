#include "assay/cli/commands.h"

namespace assay::cli {

void add_golden_commands(const Parser& /*program*/) {}

}  // namespace assay::cli
