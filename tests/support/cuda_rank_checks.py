"""Checks that every rank of a torchrun job makes on CUDA tensors. Run by `test_cuda`, with nccl or gloo."""

import os
import sys

import numpy as np
import pytest
import torch
import torch.distributed as dist

from torch_iou import SegmentationMIoU

from .updates import NAMES, device_updates

if __name__ == "__main__":
    # No `set_device`: a rank must find its own card even when it has no batch.
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group(sys.argv[1])
    for name in NAMES:
        torch.manual_seed(0)
        (shared, batch), (alone, _) = device_updates(device, "auto")[name], device_updates(device, "auto")[name]
        alone.sync = False
        shared.to(device).update([], [])
        assert shared.compute().isnan().all() and shared.compute().device == device
        for rank in range(dist.get_world_size()):
            if rank == dist.get_rank():
                shared.update(*batch)
            alone.update(*batch)
            with torch.inference_mode():
                assert shared.compute().device == device
            if "AP" not in name or rank == 0:  # ranks take turns image by image, which reorders ties and sums
                assert shared.report().to_dict() == pytest.approx(alone.report().to_dict(), rel=1e-14, nan_ok=True)
        assert np.sum(getattr(shared.report(), "num_preds", 0)) == np.sum(getattr(alone.report(), "num_preds", 0))
    metric = SegmentationMIoU(3).to(device)
    if dist.get_rank() == 0:
        metric.update(torch.tensor([0], device=device), [77])
    with pytest.raises(ValueError, match="77"):
        metric.compute()
    print("all checks passed")
    dist.destroy_process_group()
