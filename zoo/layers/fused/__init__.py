"""The layers' own loops, where stock kernels need many more passes or are slow.

They are written with `zoo.loops`. Only `action` can be imported without loading LLVM.
"""

#: A feature with more blades would overflow the registers.
BLADES = 4
