"""The operations as loops that Numba compiles for the CPU, and what those loops share: lanes, threads and memory."""
