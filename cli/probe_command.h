#pragma once

#include "assay/cli/parser.h"

namespace assay::cli {

void add_probe_command(const Parser& program);

}  // namespace assay::cli
