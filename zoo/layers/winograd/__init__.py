"""3×3 convolutions on a CPU by Winograd's minimal filtering (Lavin and Gray 2016).

A tile y of 4×4 outputs is Aᵀ [Σ (G k Gᵀ) ⊙ (Bᵀ x B)] A, for the 6×6 inputs x around it and the
kernel k, summed over the input channels. That is 36 products where a direct sum has 144.

The transforms are larger than what they come from, so the larger of the two is only ever made a
piece at a time, in the cache: the tiles in `by_tiles`, the kernel in `by_channels`. The loops are
written with `zoo.loops`, and only ever stand in for `conv2d`. Only `dispatch` can be
imported without loading LLVM.
"""
