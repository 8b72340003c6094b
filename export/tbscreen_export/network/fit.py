"""The training loop. It needs only PyTorch and numpy, and uses a GPU when there is one."""

import copy
import hashlib
import io
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from tbscreen.core.durable import write_durably
from tbscreen_export.network.crops import CropSource
from tbscreen_export.network.loss import detection_loss
from tbscreen_export.network.model import Network
from tbscreen_export.network.optimiser import Optimiser
from tbscreen_export.network.recipe import Recipe, TrainingField

CHECKPOINTS_PER_RUN = 10
AVERAGED_SHARE = 0.1  # the weights kept are a running mean over about this share of the steps
STEPS_PER_AVERAGE = 4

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

    `start` is fine-tuned. `teacher` gives the targets of fields whose boxes are guessed.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(recipe.seed)
    network = Network(fields[0].pixels.shape[2], recipe.widths, recipe.depths)
    if start is not None:
        network = copy.deepcopy(start).eval()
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
                taught = None if teacher is None else teacher(batch.pixels)
            grid = network(batch.pixels)
        optimiser.descend(detection_loss(grid, batch, recipe, taught), rate)
        if (recipe.steps - 1 - step) % STEPS_PER_AVERAGE == 0:
            weight = min(1, STEPS_PER_AVERAGE / (AVERAGED_SHARE * (step + 1)))
            torch._foreach_lerp_(means, currents, weight)
        if (recipe.steps - 1 - step) % math.ceil(recipe.steps / CHECKPOINTS_PER_RUN) == 0:
            state = {"steps": step + 1, "averaged": averaged.state_dict()}
            if step + 1 < recipe.steps:
                state |= {"network": network.state_dict(), "optimiser": optimiser.state()}
            content = io.BytesIO()
            torch.save(state, content)
            write_durably(path, content.getvalue())
    return averaged.cpu()


def fine_tuning(recipe: Recipe) -> Recipe:
    """Small steps, since a started network has no batch normalisation left to steady it.

    The microscope is now known, so fine differences of hue are worth keeping.
    """
    return replace(recipe, learning_rate=6e-4, weight_decay=0, distortion=0.3)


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
    groups = list(dict.fromkeys(field.group for field in fields))
    for field in fields:
        digest.update(field.pixels.tobytes() + field.boxes.tobytes())
        digest.update(str(groups.index(field.group)).encode())
    return digest.hexdigest()[:16]
