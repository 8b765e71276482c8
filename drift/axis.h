// The axis statistic: the mean of max/RMS over groups along the value axis, divided by that over
// groups along the key axis. Above 1, large entries gather in columns.
//
// Each control builds a state from the true run's updates k·uᵀ, with the entries of u or of k
// shuffled anew at every token. That keeps their sizes, and destroys their places.
#pragma once

#include "assay/drift/capture.h"

namespace assay::pace::drift {

// For one layer, whose number only seeds the shuffles. The head that it keeps has the median ratio.
AxisResult measure_axis(const Layer& layer, int64_t number);

// Medians over the layers. It keeps the head of the layer that has the median ratio.
AxisResult summarise(const std::vector<AxisResult>& layers);

}  // namespace assay::pace::drift
