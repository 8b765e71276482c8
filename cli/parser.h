#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "assay/cli/command_line.h"
#include "assay/report/report.h"

namespace CLI {
class App;
}

namespace assay::cli {

// What a command does once its arguments are in. It throws InputError for bad input.
using Action = std::function<Status(const Host&)>;

// A command's flags. This keeps CLI11, which compiles slowly, to one file.
//
// A name that starts with a dash is a flag, and any other is a positional argument. A flag with no
// help is hidden. The variables must outlive the parsing.
class Parser {
 public:
  Parser(CLI::App& app, Action& chosen) : app_(app), chosen_(chosen) {}

  // A command with no action only holds other commands.
  Parser command(const std::string& name, const std::string& help, Action action = {}) const;
  // Ends the command's --help.
  void examples(const std::string& lines) const;

  void flag(const std::string& name, bool& value, const std::string& help) const;
  void text(const std::string& name, std::string& value, const std::string& help) const;
  void required(const std::string& name, std::string& value, const std::string& help) const;
  void count(const std::string& name, uint64_t& value, const std::string& help) const;
  void number(const std::string& name, double& value, const std::string& help) const;
  // A flag that may be repeated, or the remaining positional arguments.
  void list(const std::string& name, std::vector<std::string>& values,
            const std::string& placeholder, const std::string& help) const;

 private:
  CLI::App& app_;
  Action& chosen_;
};

// Lets `add_commands` declare the commands, and returns the action that `words` choose. For --help
// or bad usage, that action only returns the status.
Action parse(const std::vector<std::string>& words, const std::string& footer,
             const std::function<void(const Parser&)>& add_commands);

}  // namespace assay::cli
