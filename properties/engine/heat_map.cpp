#include "assay/properties/engine/heat_map.h"

#include <fmt/core.h>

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
