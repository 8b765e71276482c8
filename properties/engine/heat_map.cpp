#include "assay/properties/engine/heat_map.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace assay {
namespace {

// What fits a page.
constexpr size_t kMostMaps = 3;
constexpr size_t kMostLines = 24;
constexpr int64_t kMostCells = 64;

double worst_in_block(const Budgets::RowScores& scores) {
  return std::ranges::max(scores.budgets).value_or(0);
}

double worst_in_output(const Judge::OutputScores& output) {
  double worst = 0;
  for (const auto& scores : output.blocks) worst = std::max(worst, worst_in_block(scores));
  return worst;
}

// In their own order.
template <class Item>
void keep_worst(std::vector<Item>& items, size_t count, double (*worst_of)(const Item&)) {
  std::vector<std::pair<double, size_t>> ranks;
  ranks.reserve(items.size());
  for (size_t i = 0; i < items.size(); ++i) ranks.emplace_back(-worst_of(items[i]), i);
  std::ranges::sort(ranks);
  ranks.resize(std::min(count, ranks.size()));
  std::ranges::sort(ranks, {}, &std::pair<double, size_t>::second);
  std::vector<Item> kept;
  kept.reserve(ranks.size());
  for (const auto& [rank, index] : ranks) kept.push_back(std::move(items[index]));
  items = std::move(kept);
}

// The numbers in a place such as "token 3, head 1" or "o[rows=3, 0]", each with the word before it.
std::vector<std::pair<std::string, std::string>> coordinates_in(std::string_view place) {
  place.remove_prefix(place.find('[') + 1);
  std::vector<std::pair<std::string, std::string>> coordinates;
  std::string name;
  for (size_t at = 0; at < place.size();) {
    const size_t end = std::min(place.find_first_of(" ,=]", at), place.size());
    const std::string word(place.substr(at, end - at));
    at = end + 1;
    if (word.empty()) continue;
    if (word.find_first_not_of("0123456789") != std::string::npos) {
      name = word;
      continue;
    }
    coordinates.emplace_back(name.empty() ? fmt::format("axis {}", coordinates.size()) : name,
                             word);
    name.clear();
  }
  return coordinates;
}

// The coordinates in which these places differ: their names, and each place's values.
std::pair<std::string, std::vector<std::string>> differences(
    const std::vector<std::string>& places) {
  std::vector<std::vector<std::string>> values(places.size());
  std::vector<std::string> names;
  const auto first = coordinates_in(places.front());
  for (size_t i = 0; i < first.size(); ++i) {
    std::vector<std::string> column;
    for (const std::string& place : places) {
      const auto coordinates = coordinates_in(place);
      column.push_back(i < coordinates.size() ? coordinates[i].second : "");
    }
    if (std::ranges::count(column, column.front()) == std::ssize(column)) continue;
    names.push_back(first[i].first);
    for (size_t j = 0; j < places.size(); ++j) values[j].push_back(column[j]);
  }
  std::vector<std::string> labels;
  labels.reserve(values.size());
  for (const auto& each : values) labels.push_back(fmt::format("{}", fmt::join(each, ", ")));
  return {fmt::format("{}", fmt::join(names, ", ")), labels};
}

// Each line's label is its first place so far.
void label_axes(HeatMap& map) {
  std::vector<std::string> places;
  const HeatMap::Line& longest =
      *std::ranges::max_element(map.lines, {}, [](const auto& line) { return line.cells.size(); });
  places.reserve(longest.cells.size());
  for (const HeatMap::Cell& cell : longest.cells) places.push_back(cell.where);
  map.along = places.size() > 1 ? differences(places).first : "row";
  places.clear();
  for (const HeatMap::Line& line : map.lines) places.push_back(line.label);
  const auto [names, labels] = differences(places);
  map.across = names;
  for (size_t i = 0; i < labels.size(); ++i) map.lines[i].label = labels[i];
}

HeatMap map_of(const Operation& operation, Judge::OutputScores& output) {
  HeatMap map{.tensor = output.tensor, .lines_left_out = std::ssize(output.blocks)};
  keep_worst(output.blocks, kMostLines, worst_in_block);
  map.lines_left_out -= std::ssize(output.blocks);
  for (const auto& [block, budgets] : output.blocks) {
    map.rows_per_cell = std::max(map.rows_per_cell, (block.rows + kMostCells - 1) / kMostCells);
  }
  for (const Budgets::RowScores& scores : output.blocks) {
    const Block& block = scores.block;
    const auto locate = [&](int64_t row) {
      return operation.locate(output.call, output.tensor, output.shape,
                              block.first + row * block.row_stride);
    };
    HeatMap::Line& line = map.lines.emplace_back(HeatMap::Line{.label = locate(0)});
    const auto rows = scores.budgets.begin();
    for (int64_t row = 0; row < block.rows; row += map.rows_per_cell) {
      const auto worst =
          std::max_element(rows + row, rows + std::min(row + map.rows_per_cell, block.rows));
      line.cells.push_back({*worst, locate(worst - rows)});
    }
  }
  label_axes(map);
  return map;
}

}  // namespace

std::vector<HeatMap> heat_maps_of(const Tester& tester, const Case& test_case) try {
  const Operation& operation = tester.target().operation();
  const Job job = tester.job_for(test_case);
  const Results results = tester.run(job);
  auto outputs = Judge(operation, job.calls)
                     .score_rows(results, tester.target().declaration.precision_for(job.calls));
  std::erase_if(outputs, [](const auto& output) { return output.blocks.empty(); });
  keep_worst(outputs, kMostMaps, worst_in_output);
  std::vector<HeatMap> maps;
  for (Judge::OutputScores& output : outputs) {
    HeatMap& map = maps.emplace_back(map_of(operation, output));
    map.test_case =
        fmt::format("{}, {}", test_case.recipe.family, operation.phrase(test_case.calls));
    if (job.calls.size() > 1) map.tensor += fmt::format(" in call {}", output.call_index);
  }
  return maps;
} catch (const Declined&) {
  return {};
} catch (const KernelFault&) {
  return {};
}

}  // namespace assay
