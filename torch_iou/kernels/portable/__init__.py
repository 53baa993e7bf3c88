"""Reference kernels. Each takes `xp`, the few array operations that `numpy_backend` and `torch_backend` spell."""
