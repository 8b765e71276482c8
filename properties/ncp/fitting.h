// Moves a case's knobs within a kernel's domain. Each function throws InputError for knobs that
// make no case.
#pragma once

#include "assay/properties/engine/domain.h"
#include "assay/properties/ncp/operation.h"

namespace assay::ncp {

// What the reference has to do, in elements.
double work_of(const Operation& operation, const Settings& knobs);

// Where the width is `segments` times `channels`, chance would seldom hit one that a domain names.
Settings with_allowed_width(const Operation& operation, const Settings& knobs,
                            const Domain& domain);

// Halves the rows, and then the vocabulary and the width, until the reference's work is that of so
// many elements. It stops short where the domain, or the sense of the case, allows no less.
Settings lightened(const Operation& operation, Settings knobs, const Domain& domain,
                   double elements);

}  // namespace assay::ncp
