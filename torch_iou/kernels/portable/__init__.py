"""The reference kernels, written once for numpy and torch."""
