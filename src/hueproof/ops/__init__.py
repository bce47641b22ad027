"""What the compiled CPU loops share: SIMD values, threads and memory."""
