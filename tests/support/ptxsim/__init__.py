"""Runs compiled Triton kernels on CPU tensors.

Triton's own JIT and compiler are used unchanged. A stand-in driver hands their PTX to an interpreter in numpy:

    with driver.Card(90) as card:
        kernel[grid](*arguments)
    card.launches[-1].tally["bar.sync"]

A launch raises `Fault` on:

- a global or shared access that is out of bounds or misaligned;
- a race, in any order of warps: between barriers, a byte written by one thread (in shared memory, one warp) and read,
  or written differently, by another; or a byte shared in that way between programs;
- threads of one program that wait at different barriers;
- an argument that the kernel was not compiled for;
- an instruction that it does not know, which includes approximate division.

It does not see what ptxas does to the PTX, timing, streams, graphs or torch's own CUDA kernels. Atomics are left out of
the race check, and order nothing. A tensor's bounds are its first and last byte, whatever its strides skip.
"""

from .faults import Fault

__all__ = ["Fault"]
