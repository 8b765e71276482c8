"""An operation that is given by a plain PyTorch function and one call of it.

| what | where |
|---|---|
| the user's functions and example | `problem`, `example`, `modules` |
| what is inferred from them | `usage`, `kinds`, `axes`, `survey`, `cost` |
| the truth and the honest models | `solver`, `interpreter`, `model`, `rounding` |
| what the engine calls | `operation`, `description`, `values`, `kernel` |

This package needs PyTorch, so the rest of assay imports it only when it is given a reference.
"""
