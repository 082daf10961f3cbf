"""Where and how the PyTorch contenders run their updates."""

import dataclasses
from collections.abc import Callable
from typing import Any


@dataclasses.dataclass(frozen=True)
class Loop:
    """Epochs on a device. If `graphed`, an update is one replay of a CUDA graph."""

    device: str = "cpu"
    epochs: int = 1
    graphed: bool = False

    def run(self, update: Callable[[Any], None], n_rows: int, batch_size: int) -> None:
        """Call `update` with the row numbers of each shuffled batch."""
        import torch

        batches = (
            index
            for _ in range(self.epochs)
            for index in torch.randperm(n_rows, device=self.device).split(batch_size)
        )
        if self.graphed:
            update = _recorded(update, next(batches).clone())
        for index in batches:
            update(index)


ONE_EPOCH = Loop()


def _recorded(update: Callable[[Any], None], held: Any) -> Callable[[Any], None]:
    """Make the first update, and record it. `torch.cuda.graph` would also collect garbage."""
    import torch

    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        update(held)
        graph.capture_begin()
        update(held)
        graph.capture_end()
    torch.cuda.synchronize()

    def replay(index: Any) -> None:
        held.copy_(index)
        graph.replay()

    return replay
