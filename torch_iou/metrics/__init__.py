"""The core, as `nn.Module`s that know about tensors, devices and ranks."""
