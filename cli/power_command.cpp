#include "assay/cli/commands.h"

namespace assay::cli {

void add_power_commands(const Parser& /*program*/) {}

}  // namespace assay::cli
