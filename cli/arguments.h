#pragma once

#include <string>
#include <vector>

#include "assay/cli/isolation_arguments.h"

namespace assay::cli {

// A TARGET, and the flags that say what it is.
struct TargetArguments {
  // Adds TARGET and the flags to a command.
  void declare(const Parser& command);
  // The declaration that the flags stand for, as JSON.
  std::string overrides() const;
  // The flags again, as they would be typed.
  std::vector<std::string> flags() const;
  // What the flags name: the kernel's file, and the declaration's.
  Paths files() const;
  // The address of the PyTorch reference, from the flag or the declaration. Empty if there is none.
  std::string reference_address() const;
  // With no address, the built-in kernels: those for the GPU if there is one.
  // `--like auto` is resolved: the targets' flags name the conventions that were found.
  std::vector<Target> load(const Host& host, const IsolationArguments& isolation = {}) const;
  // The same without probing.
  std::vector<Target> load_as_declared(const Host& host) const;

  std::string address;
  std::string op;
  std::string op_of_inputs;  // Chooses among several kernels, where `op` does not.
  std::string like;
  std::string reference;
  std::string example;
  std::string precision;
  std::string device;
  std::string variants;
  std::string arrays;
  std::string declaration;
  std::vector<std::string> conventions;
  std::vector<std::string> domain;
  std::vector<std::string> promises;
  std::vector<std::string> rounds;
};

// Probes the kernel, and adds the conventions that it shows to its declaration and flags. Those
// that are declared stay. False, with a line on stderr, if it fits none.
bool adopt_conventions(Target& target, const Host& host, const IsolationArguments& isolation);

// From words such as "scale=0.5". `flag` is for errors.
Settings parse_assignments(const std::vector<std::string>& words, const std::string& flag);
// `flag` is for errors.
std::pair<std::string, std::string> split_assignment(const std::string& word,
                                                     const std::string& flag);
// "90", "30s", "10m" or "2h".
double parse_seconds(const std::string& text);

}  // namespace assay::cli
