"""Compiling, SIMD vectors and threads."""
