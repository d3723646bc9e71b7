"""Loops that are written in Python and compiled by LLVM on first use, for a CPU or a GPU.

A loop only ever stands in for torch code, which defines the result and runs everywhere else.
`dispatch` and `processor` say when, and only they can be imported without loading LLVM.
"""
