"""Train a small model, and validate it after each epoch: python examples/plain_loop.py"""

import torch
from shapes import CLASS_NAMES, make_model, make_shapes
from torch.utils.data import DataLoader

import torch_iou

device = "cuda" if torch.cuda.is_available() else "cpu"
model = make_model().to(device)
optimizer = torch.optim.Adam(model.parameters(), 0.02)
train_loader = DataLoader(make_shapes(96), batch_size=8, shuffle=True)
val_loader = DataLoader(make_shapes(21, seed=1), batch_size=8)
metric = torch_iou.SegmentationMIoU(3, ignore_index=255, class_names=CLASS_NAMES)

for epoch in range(4):
    for images, masks in train_loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images.to(device)), masks.to(device), ignore_index=255).backward()
        optimizer.step()
    report = torch_iou.validate(model, val_loader, metric)
    print(f"epoch {epoch}: mIoU {report.mean_iou:.4f}")
print(report)
