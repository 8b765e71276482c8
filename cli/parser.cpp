#include "assay/cli/parser.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <utility>

namespace assay::cli {
namespace {

template <class Variable>
CLI::Option* add(CLI::App& app, const std::string& name, Variable& value, const std::string& help) {
  CLI::Option* option = app.add_option(name, value, help);
  return help.empty() ? option->group("") : option;
}

// CLI11 would read -1 as the largest unsigned number.
std::string why_no_count(const std::string& text) {
  const bool is_count = !text.empty() && text.size() < 19 &&
                        text.find_first_not_of("0123456789") == std::string::npos;
  return is_count ? "" : fmt::format("'{}' is no whole number of up to 18 digits", text);
}

}  // namespace

Parser Parser::command(const std::string& name, const std::string& help, Action action) const {
  CLI::App* command = app_.add_subcommand(name, help);
  if (help.empty()) command->group("");
  if (action) {
    command->callback([&chosen = chosen_, held = std::move(action)] { chosen = held; });
  } else {
    command->require_subcommand(1);
  }
  return {*command, chosen_};
}

void Parser::examples(const std::string& lines) const { app_.footer("Examples:\n" + lines); }

void Parser::flag(const std::string& name, bool& value, const std::string& help) const {
  CLI::Option* option = app_.add_flag(name, value, help);
  if (help.empty()) option->group("");
}

void Parser::text(const std::string& name, std::string& value, const std::string& help) const {
  add(app_, name, value, help)->capture_default_str();
}

void Parser::required(const std::string& name, std::string& value, const std::string& help) const {
  add(app_, name, value, help)->required();
}

void Parser::count(const std::string& name, uint64_t& value, const std::string& help) const {
  add(app_, name, value, help)->check(why_no_count)->capture_default_str();
}

void Parser::number(const std::string& name, double& value, const std::string& help) const {
  add(app_, name, value, help)->capture_default_str();
}

void Parser::list(const std::string& name, std::vector<std::string>& values,
                  const std::string& placeholder, const std::string& help) const {
  add(app_, name, values, help)->allow_extra_args(!name.starts_with('-'))->option_text(placeholder);
}

Action parse(const std::vector<std::string>& words, const std::string& footer,
             const std::function<void(const Parser&)>& add_commands) {
  CLI::App app("assay tells the author of a GPU kernel whether it is right.", "assay");
  app.set_version_flag("--version", "assay " ASSAY_VERSION);
  app.require_subcommand(0, 1);
  Action chosen;
  add_commands(Parser(app, chosen));
  app.footer(footer);

  Status status = Status::bad_input;
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
    if (chosen) return chosen;
    fmt::print(stderr, "{}", app.help());
  } catch (const CLI::ParseError& error) {
    if (app.exit(error) == 0) status = Status::passed;
  }
  return [status](const Host&) { return status; };
}

}  // namespace assay::cli
