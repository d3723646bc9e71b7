"""Vector loops for a CPU, where stock kernels need many more passes or products.

They only ever stand in for torch code, which defines the layers and runs everywhere else. They are
written in Python (`code`, `arrays`) and compiled by LLVM on first use (`compiler`). Only `dispatch`
and `action` can be imported without loading LLVM.
"""
