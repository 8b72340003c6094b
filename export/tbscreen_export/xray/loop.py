"""The training loop, which carries on where it was stopped."""

import io
import logging
import math
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from tbscreen.cli.output import with_progress
from tbscreen.core.durable import write_durably
from tbscreen_export.xray.networks import Mapper
from tbscreen_export.xray.recipes import Schedule

log = logging.getLogger(__name__)
CHECKPOINT_SECONDS = 60.0
_LAYER_DECAY = 0.8

Batch = Sequence[Tensor]


@dataclass(frozen=True, slots=True)
class Workshop:
    folder: Path  # checkpoints and finished networks
    weights: Path | None = None  # published weights, instead of the hub

    @property
    def device(self) -> torch.device:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")

    @property
    def batches_at_once(self) -> int:
        """Augmentation is many small steps, which a GPU does best in bulk."""
        return 8 if self.device.type == "cuda" else 1

    def finished(self, name: str, backbone: str) -> Mapper | None:
        path = self.folder / f"{name}.safetensors"
        if not path.exists():
            return None
        weights = load_file(path)
        network = Mapper(backbone, len(weights["head.bias"]))
        network.load_state_dict(weights)
        return network.to(self.device).eval()

    def autocast(self) -> torch.autocast:
        return torch.autocast(
            self.device.type,
            torch.bfloat16,
            enabled=self.device.type == "cuda",
            cache_enabled=False,
        )


@dataclass(frozen=True, slots=True)
class Lesson:
    batches: Callable[[], Iterator[Batch]]  # starts an endless run, all of one shape
    loss: Callable[..., Tensor]  # of one batch's tensors


def fit(
    name: str,
    network: Mapper,
    lesson: Lesson,
    films: int,
    schedule: Schedule,
    workshop: Workshop,
    merit: Callable[[], float] | None = None,
) -> None:
    """Train `network` in place, and save it as `name`.

    With `merit`, the best epoch is kept, not the last.
    """
    network.to(workshop.device, memory_format=torch.channels_last)
    checkpoint = workshop.folder / f"{name}.checkpoint"
    steps = math.ceil(films / schedule.batch)
    weights = _run_epochs(network, lesson, steps, schedule, checkpoint, merit)
    halved = {
        key: (value.half() if value.ndim > 1 else value).contiguous()
        for key, value in weights.items()
    }
    write_durably(checkpoint.with_suffix(".safetensors"), save(halved))
    checkpoint.unlink(missing_ok=True)
    # Carry on with the weights as saved, so that a resumed run matches an unbroken one.
    network.load_state_dict(halved)
    network.eval()


def seed_with(name: str) -> None:
    torch.manual_seed(zlib.crc32(name.encode()))


def _run_epochs(
    network: Mapper,
    lesson: Lesson,
    steps: int,
    schedule: Schedule,
    checkpoint: Path,
    merit: Callable[[], float] | None,
) -> dict[str, Tensor]:
    optimiser = _optimiser(network, schedule)
    done, best_merit, best = 0, -math.inf, {}
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
        done, best_merit, best = state["progress"]
    gradients = _Gradients(network, lesson.loss)
    saved_at = time.monotonic()
    for epoch in range(done, schedule.epochs):
        seed_with(f"{checkpoint.stem} {epoch}")
        network.train()
        seen = []
        title = f"{checkpoint.stem}: epoch {epoch + 1} of {schedule.epochs}"
        for step, batch in zip(with_progress(range(steps), title), lesson.batches(), strict=False):
            progress = (epoch * steps + step + 0.5) / (schedule.epochs * steps)
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * (
                    1 if schedule.optimiser == "sgd" else _pace(progress)
                )
            seen.append(gradients.take(batch))
            if schedule.optimiser == "adamw":
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
        network.eval()
        if merit and (reached := merit()) > best_merit:
            best_merit, best = (
                reached,
                {key: value.clone() for key, value in network.state_dict().items()},
            )
        log.info("%s, loss %.4f", title, torch.stack(seen).mean())
        if time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            content = io.BytesIO()
            torch.save({**state, "progress": (epoch + 1, best_merit, best)}, content)
            write_durably(checkpoint, content.getvalue())
            saved_at = time.monotonic()
    return best or network.state_dict()


class _Gradients:
    """The forward and backward passes.

    On a GPU they are recorded once and replayed, since launching their many small steps from
    Python takes longer than running them.
    """

    def __init__(self, network: Mapper, loss: Callable[..., Tensor]) -> None:
        self._network, self._loss = network, loss
        self._graph: torch.cuda.CUDAGraph | None = None

    def take(self, batch: Batch) -> Tensor:
        if not batch[0].is_cuda:
            return self._run(batch)
        if self._graph is None:
            self._inputs = [part.clone() for part in batch]
            warm_up = torch.cuda.Stream()
            warm_up.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(warm_up):
                for _ in range(3):
                    self._run(self._inputs)
            torch.cuda.current_stream().wait_stream(warm_up)
            self._network.zero_grad()
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                self._output = self._run(self._inputs)
        for recorded, part in zip(self._inputs, batch, strict=True):
            recorded.copy_(part)
        self._graph.replay()
        return self._output.clone()

    def _run(self, batch: Batch) -> Tensor:
        self._network.zero_grad()
        loss = self._loss(*batch)
        loss.backward()
        return loss.detach()


def _pace(progress: float) -> float:
    """A short warm-up, then half a cosine."""
    return min(progress / 0.08, (1 + math.cos(math.pi * progress)) / 2)


def _optimiser(network: Mapper, schedule: Schedule) -> torch.optim.Optimizer:
    rate, decay = schedule.learning_rate, schedule.weight_decay
    if schedule.optimiser == "sgd":
        everything = [{"params": list(network.parameters()), "peak": rate}]
        return torch.optim.SGD(everything, rate, momentum=0.9, weight_decay=decay)
    groups = [{"params": list(network.head.parameters()), "peak": max(rate, 1e-3)}]
    for depth, layer in enumerate(reversed(network.backbone.layers())):
        groups.append({"params": layer, "peak": rate * _LAYER_DECAY**depth})
    return torch.optim.AdamW(groups, rate, weight_decay=decay, fused=network.head.weight.is_cuda)
