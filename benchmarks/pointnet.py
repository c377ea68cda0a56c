"""A small PointNet classifier (Qi et al. 2017, without its alignment networks) that trains in CPU minutes."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn

BATCH, LEARNING_RATE = 32, 3e-3
# Epochs, and the points drawn from each cloud. Subsets are cheap; the last epochs see clouds as dense as the test's.
SCHEDULE = ((30, 256), (3, 1024))


def layers(*widths: int) -> list[nn.Module]:
    return [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.BatchNorm1d(b), nn.ReLU())]


class PointNet(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.each_point = nn.Sequential(*layers(3, 32, 64), nn.Linear(64, 256))
        self.whole = nn.Sequential(nn.BatchNorm1d(256), *layers(256, 128), nn.Dropout(0.3), nn.Linear(128, classes))

    def forward(self, xyz: torch.Tensor) -> torch.Tensor:
        return self.whole(self.each_point(xyz.flatten(0, 1)).unflatten(0, xyz.shape[:2]).max(1).values)

    @torch.no_grad()
    def classify(self, clouds: np.ndarray) -> np.ndarray:
        return torch.cat([self.eval()(xyz).argmax(1) for xyz in torch.from_numpy(clouds).split(BATCH)]).numpy()

    def fit(self, clouds: np.ndarray, classes: np.ndarray) -> None:
        xyz, truth = torch.from_numpy(clouds), torch.from_numpy(classes)
        epochs, batches = [points for count, points in SCHEDULE for _ in range(count)], len(xyz) // BATCH
        optimiser = torch.optim.AdamW(self.train().parameters(), LEARNING_RATE)
        rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, len(epochs) * batches)
        for points in epochs:
            for chosen in torch.randperm(len(xyz)).split(BATCH)[:batches]:
                # No jitter: it would teach the classifier to forgive a codec's errors.
                stretched = xyz[chosen][:, torch.randperm(xyz.shape[1])[:points]] * (
                    0.9 + 0.2 * torch.rand(BATCH, 1, 3)
                )
                optimiser.zero_grad()
                nn.functional.cross_entropy(self(stretched), truth[chosen]).backward()
                optimiser.step()
                rates.step()
