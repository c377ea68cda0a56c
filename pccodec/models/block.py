"""`cells.Block` as it runs on the CPU, with the same integers."""

import numpy as np
import torch

from pccodec.models.convolution import Convolution
from pccodec.models.dense import Dense, signed_codes
from pccodec.models.threads import side_by_side

Layer = tuple[np.ndarray, np.ndarray]  # weights and biases
_ROWS = 1024  # at a time, so that a chain of layers stays in the cache


class CompiledBlock:
    def __init__(self, message: Layer, gather: Layer, out: Layer) -> None:
        self._width = len(message[0])
        self._message, self._gather, self._out = Dense(*message), Convolution(*gather, self._width), Dense(*out)

    def add_to(self, sums: np.ndarray, neighbours: np.ndarray) -> None:
        messages = np.empty((len(sums), self._width), np.int8)

        def speak(rows: slice) -> None:
            messages[rows] = self._message.signed8(signed_codes(sums[rows]))

        def listen(rows: slice) -> None:
            sums[rows] += self._out.sums(self._gather.relu8(messages, neighbours[rows], signed_codes(sums[rows])))

        for step in (speak, listen):
            side_by_side(step, [slice(at, at + _ROWS) for at in range(0, len(sums), _ROWS)], torch.device("cpu"))
