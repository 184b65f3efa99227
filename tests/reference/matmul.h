// The naive matrix product.
#pragma once

#include "reference/array.h"

namespace rankfold::reference {

/// Matrices are {batches, 1, rows, columns}.
Array multiply(const Array& left, const Array& right);
Array transpose(const Array& matrices);

}  // namespace rankfold::reference
