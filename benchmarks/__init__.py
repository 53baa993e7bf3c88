"""Times torch_iou beside its peers. See docs/benchmarks.md."""
