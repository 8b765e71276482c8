// An operation's description as JSON, which is how Python gives it. Mappings are lists of pairs.
//
//   name, summary, dtypes, uses_tensor_cores, notes, seconds_per_case
//   example      the sizes at which the kernel is known to run
//   keeps_whole  true if a slice of the inputs would lose a pattern in their values
//   sizes        each axis is a list of all its lengths, the name of its role, or an object with
//                role, usual, edges, of_models, stretched, only, least, multiple_of, holds and
//                factors. One that `follows` others has no name, but any symbol. It is the product
//                of its `axes`, `times` a number and `over` another, `plus` a third
//   independent  the axes with lists that count separate problems
//   inputs, outputs
//                each is "fp32[tokens, heads]", or an object with axes, dtype, kind, is_updated,
//                bound, scale, centre and judge. An output's axis is "?" if only the reference
//                knows its length
//   kinds        of the inputs that are given as text
//   options      each is a list of values
//   families     the names of its own. With none, the engine draws every value by its kind
#pragma once

#include <string>

#include "assay/properties/engine/problem.h"

namespace assay {

// It lacks its forms and its own families' generator, and is not complete. Throws InputError.
Operation operation_from_json(const std::string& json);

// Requires that `source`, as in "the reference", gave the inputs or else the results, in their
// shapes. Throws InputError.
void require_tensors(const Operation& operation, const Problem& problem, const TensorMap& given,
                     bool are_inputs, const std::string& source);

}  // namespace assay
