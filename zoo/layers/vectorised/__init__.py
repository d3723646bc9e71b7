"""Matrix products and element-wise functions as vector loops, in float32 and float64 on a CPU.

They are written and run with `zoo.layers.fused`, and only ever stand in for torch code. `dispatch`
says when, and is the only module here that does not import LLVM.
"""
