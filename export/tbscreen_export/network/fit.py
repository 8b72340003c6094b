"""The training loop. It needs only PyTorch and numpy, and uses a GPU when there is one."""

import copy
import hashlib
import io
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from tbscreen.core.durable import write_durably
from tbscreen_export.network.crops import CropSource
from tbscreen_export.network.loss import detection_loss
from tbscreen_export.network.model import Network
from tbscreen_export.network.optimiser import Optimiser
from tbscreen_export.network.recipe import Recipe, TrainingField

CHECKPOINTS_PER_RUN = 10
STEPS_PER_AVERAGE = 4
POLISHING_SHARE = 0.375  # of the steps from random weights

Progress = Callable[[range], Iterable[int]]


def fit(
    fields: Sequence[TrainingField],
    recipe: Recipe,
    checkpoints: Path,
    progress: Progress = iter,
    *,
    teacher: Network | None = None,
    start: Network | None = None,
) -> Network:
    """Train, or carry on from the checkpoint of this very data and recipe. Returns a CPU model.

    `start` keeps its batch statistics if it is in evaluation mode. `teacher` gives the targets
    of fields whose boxes are guessed, and the recipe's share of the others'.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(recipe.seed)
    network = Network(fields[0].pixels.shape[2], recipe.widths, recipe.depths)
    if start is not None:
        network = copy.deepcopy(start)
    network.to(device, memory_format=torch.channels_last)
    averaged = copy.deepcopy(network).eval()
    optimiser = Optimiser(network, recipe.weight_decay)
    path = checkpoints / f"{_run_name(fields, recipe, teacher, start)}.pt"
    done = 0
    if path.exists():
        saved = torch.load(path, device, weights_only=True)
        done = saved["steps"]
        averaged.load_state_dict(saved["averaged"])
        if done == recipe.steps:
            return averaged.cpu()
        network.load_state_dict(saved["network"])
        optimiser.restore(saved["optimiser"])
    checkpoints.mkdir(parents=True, exist_ok=True)

    crops = CropSource(fields, recipe, device)
    if teacher is not None:
        teacher = copy.deepcopy(teacher).to(device, memory_format=torch.channels_last).eval()
    means, currents = (
        [value for value in model.state_dict().values() if value.is_floating_point()]
        for model in (averaged, network)
    )

    in_bfloat16 = _has_bfloat16(device)
    for step in progress(range(done, recipe.steps)):
        # Seeding by step makes a resumed run draw the crops that an unbroken one would have.
        torch.manual_seed(recipe.seed * recipe.steps + step)
        rate = recipe.learning_rate * _schedule((step + 0.5) / recipe.steps)
        batch = crops.batch()
        with torch.autocast(device.type, torch.bfloat16, in_bfloat16, cache_enabled=False):
            with torch.no_grad():
                taught = None if teacher is None else _lesson(teacher, batch.unclipped, step)
            grid = network(batch.pixels)
        optimiser.descend(detection_loss(grid, batch, recipe, taught), rate)
        if (recipe.steps - 1 - step) % STEPS_PER_AVERAGE == 0:
            weight = min(1, STEPS_PER_AVERAGE / (recipe.averaged_share * (step + 1)))
            torch._foreach_lerp_(means, currents, weight)
        if (recipe.steps - 1 - step) % math.ceil(recipe.steps / CHECKPOINTS_PER_RUN) == 0:
            state = {"steps": step + 1, "averaged": averaged.state_dict()}
            if step + 1 < recipe.steps:
                state |= {"network": network.state_dict(), "optimiser": optimiser.state()}
            content = io.BytesIO()
            torch.save(state, content)
            write_durably(path, content.getvalue())
    return averaged.cpu()


def fit_afresh(
    fields: Sequence[TrainingField], recipe: Recipe, checkpoints: Path, progress: Progress = iter
) -> Network:
    """Learn the marks, then polish: half from them, and half from what was first learnt.

    Marks are loose and incomplete, so the first network's view from all sides steadies them.
    """
    later = int(recipe.steps * POLISHING_SHARE)
    first = fit(fields, replace(recipe, steps=recipe.steps - later), checkpoints, progress)
    polishing = replace(
        recipe,
        steps=later,
        learning_rate=0.625 * recipe.learning_rate,
        seed=recipe.seed + 2,
        clipped_share=0.125,
        teacher_share=0.5,
        averaged_share=0.2,
    )
    return fit(fields, polishing, checkpoints, progress, teacher=first, start=first.train())


def _lesson(teacher: Network, pixels: Tensor, step: int) -> Tensor:
    """The teacher's grid, seen in each of the eight mirrored and transposed ways by turns."""
    across, down, transposed = (bool(step >> bit & 1) for bit in range(3))
    axes = [3] * across + [2] * down
    pixels = pixels.flip(axes).mT if transposed else pixels.flip(axes)
    grid: Tensor = teacher(pixels.contiguous(memory_format=torch.channels_last))
    grid = (grid.mT[:, [0, 2, 1, 4, 3]] if transposed else grid).flip(axes)
    grid[:, [1] * across + [2] * down] *= -1
    return grid


def fine_tuning(recipe: Recipe, *, unlearning: bool) -> Recipe:
    """The microscope is now known, so fine differences of hue are worth keeping.

    The network was taught to ignore them, and `unlearning` debris takes long strides. Boxes
    alone take short ones, since a started network has no batch normalisation to steady it.
    """
    rate = 2.5e-3 if unlearning else 6e-4
    return replace(recipe, learning_rate=rate, weight_decay=0, distortion=0.3, clipped_share=0.06)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def _schedule(share_done: float) -> float:
    return min(share_done / 0.05, 0.02 + 0.49 * (1 + math.cos(math.pi * share_done)))


def _run_name(fields: Sequence[TrainingField], recipe: Recipe, *networks: Network | None) -> str:
    digest = hashlib.sha256(repr((recipe, [network is None for network in networks])).encode())
    for network in filter(None, networks):
        digest.update(network.head.weight.detach().numpy().tobytes())
    groups: dict[str, int] = {}
    for field in fields:
        digest.update(field.pixels.tobytes() + field.boxes.tobytes())
        digest.update(str(groups.setdefault(field.group, len(groups))).encode())
    return digest.hexdigest()[:16]
