#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "assay/cli/commands.h"
#include "assay/properties/catalogue.h"
#include "assay/report/terminal.h"

namespace assay::cli {
namespace {

using Words = std::vector<std::string>;
using Rows = std::vector<std::pair<std::string, std::string>>;

struct ListArguments {
  std::string op;
  bool verbose = false;
};

std::string section(std::string_view heading, const Rows& rows) {
  std::string text = rows.empty() ? "" : fmt::format("  {}\n", heading);
  for (const auto& [name, words] : rows)
    text +=
        words.empty() ? fmt::format("    {}\n", name) : fmt::format("    {:<20} {}\n", name, words);
  return text;
}

template <class Item>
Rows summaries_of(const std::vector<Item>& items) {
  Rows rows;
  for (const Item& item : items) rows.emplace_back(item.name, item.summary);
  return rows;
}

std::string listed(const std::vector<Value>& values) {
  Words words;
  for (const Value& value : values) words.push_back(to_string(value));
  return fmt::format("{}", fmt::join(words, ", "));
}

Rows tensors_of(const Operation& operation, Role role) {
  Rows rows;
  for (const TensorSpec& spec : operation.tensors) {
    if (spec.role != role) continue;
    // The description need not give the axes of a tensor that the operation makes itself.
    Words parts;
    if (!spec.axes.empty()) parts.push_back(fmt::format("[{}]", fmt::join(spec.axes, ", ")));
    if (spec.dtype) parts.emplace_back(name_of(*spec.dtype));
    if (!spec.when.empty()) parts.push_back("with " + to_string(spec.when));
    if (!spec.unless.empty()) parts.push_back("unless " + to_string(spec.unless));
    rows.emplace_back(spec.name, fmt::format("{}", fmt::join(parts, " ")));
  }
  return rows;
}

Rows options_of(const Operation& operation) {
  Rows rows;
  for (const Option& option : operation.options) {
    const auto fallback = option.on_request ? option.choices.front() : option.fallback;
    rows.emplace_back(option.name, fallback ? "by default " + to_string(*fallback) : "");
  }
  return rows;
}

Rows domain_of(const Operation& operation) {
  const auto size_of = [&](const std::string& name) -> std::string {
    const Axis* axis = operation.axis(name);
    return axis == nullptr || axis->symbol.empty() ? "" : "the size " + axis->symbol;
  };
  Rows rows;
  for (const Knob& knob : operation.knobs) {
    std::string text = size_of(knob.name);
    if (text.empty() && !knob.choices.empty() && !std::holds_alternative<Integers>(knob.choices[0]))
      text = listed(knob.choices);
    rows.emplace_back(knob.name, knob.on_request ? text + " (only if the domain names it)" : text);
  }
  for (const std::string& trait : operation.traits) rows.emplace_back(trait, size_of(trait));
  return rows;
}

Rows presets_of(const Operation& operation) {
  Rows rows;
  for (const Preset& preset : operation.presets) {
    const std::string declaration = nlohmann::json::parse(preset.declaration).dump();
    rows.emplace_back(preset.name, fmt::format("{}\n{:25}{}", preset.summary, "", declaration));
  }
  return rows;
}

Rows aliases_of(const Operation& operation) {
  std::map<std::string, std::string> others;
  for (const auto& [other, own] : operation.aliases.names) {
    if (operation.tensor(own) != nullptr || operation.knob(own) != nullptr)
      others[own] += (others[own].empty() ? "" : ", ") + other;
  }
  return {others.begin(), others.end()};
}

std::map<const Operation*, Rows> kernels_by_operation() {
  std::map<const Operation*, Rows> kernels;
  for (const char* device : {"cpu", "cuda"}) {
    for (const Kernel& kernel : built_in_kernels(device)) {
      const Declaration declared = parse_declaration({kernel.functions.declaration}, operations());
      kernels[declared.operation].emplace_back(
          kernel.address, fmt::format("({}, class {})", device, name_of(declared.precision.level)));
    }
  }
  return kernels;
}

std::string detail_of(const Operation& operation, const Rows& kernels) {
  return fmt::format("{}: {}\n", operation.name, operation.summary) +
         section("inputs", tensors_of(operation, Role::input)) +
         section("updated in place", tensors_of(operation, Role::in_out)) +
         section("outputs", tensors_of(operation, Role::output)) +
         section("options", options_of(operation)) +
         section("what --domain can restrict, and values that are tried", domain_of(operation)) +
         section("families", summaries_of(operation.families)) +
         section("properties", summaries_of(operation.properties)) +
         section("presets", presets_of(operation)) +
         section("workloads", summaries_of(operation.workloads)) +
         section("other names in input files", aliases_of(operation)) +
         section("built-in kernels", kernels);
}

std::string overview() {
  std::string text;
  for (const Operation* operation : operations())
    text += fmt::format("{:<28} {}\n", operation->name, operation->summary);
  return text +
         "\n`assay list OP` gives an operation's tensors, families, presets and built-in kernels.\n"
         "For any other operation, give `assay check` a PyTorch function as --reference.\n";
}

Status list(const ListArguments& arguments) {
  if (!arguments.op.empty()) {
    const Operation& operation = find_operation(arguments.op, operations());
    print_out(detail_of(operation, kernels_by_operation()[&operation]));
  } else if (arguments.verbose) {
    auto kernels = kernels_by_operation();
    for (const Operation* operation : operations())
      print_out(detail_of(*operation, kernels[operation]));
  } else {
    print_out(overview());
  }
  return Status::passed;
}

}  // namespace

void add_list_command(const Parser& program) {
  const auto arguments = std::make_shared<ListArguments>();
  const Parser command = program.command("list", "Show the operations, or describe one",
                                         [=](const Host&) { return list(*arguments); });
  command.text("OP", arguments->op, "The operation to describe");
  command.flag("-v,--verbose", arguments->verbose, "Describe every operation");
  command.examples("  assay list delta.prefill");
}

}  // namespace assay::cli
