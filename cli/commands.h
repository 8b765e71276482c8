// Each of these declares its commands and their flags.
#pragma once

#include "assay/cli/parser.h"

namespace assay::cli {

void add_check_commands(const Parser& program);
void add_probe_command(const Parser& program);
void add_power_command(const Parser& program);
void add_fuzz_commands(const Parser& program);
void add_golden_commands(const Parser& program);
void add_bench_commands(const Parser& program);
void add_drift_commands(const Parser& program);
void add_reference_command(const Parser& program);
void add_list_command(const Parser& program);

}  // namespace assay::cli
