"""Lightning has two package names, and each refuses the other's callbacks."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING or "lightning" in sys.modules or "pytorch_lightning" not in sys.modules:
    from lightning.pytorch import Callback, LightningModule, Trainer
else:
    from pytorch_lightning import Callback, LightningModule, Trainer

__all__ = ["Callback", "LightningModule", "Trainer"]
