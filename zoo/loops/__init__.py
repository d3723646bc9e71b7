"""Vector loops for a CPU: written in Python, compiled by LLVM on first use, run on torch's threads.

A loop only ever stands in for torch code, which defines the result and runs everywhere else.
`dispatch` and `processor` say when, and only they can be imported without loading LLVM.
"""
