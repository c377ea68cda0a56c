"""All that a run needs to go on where it stopped, as safetensors with JSON metadata. Nothing is pickled."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save as serialise
from torch import nn

from pccodec.errors import InputError
from pccodec.io.atomic import replacing
from pccodec.training.optimiser import Optimiser
from pccodec.training.settings import Progress, Settings


def beside(weights: Path) -> Path:
    return weights.with_name(weights.name + ".checkpoint")


def save(path: Path, model: nn.Module, optimiser: Optimiser, settings: Settings, progress: Progress) -> None:
    tensors = model.state_dict(prefix="model.") | {f"optimiser.{k}": v for k, v in optimiser.state().items()}
    metadata = {"settings": json.dumps(asdict(settings)), "progress": json.dumps(progress)}
    with replacing(path, overwrite=True) as file:
        file.write(serialise({key: value.cpu().contiguous() for key, value in tensors.items()}, metadata))


def restore(path: Path, model: nn.Module, optimiser: Optimiser, settings: Settings) -> Progress:
    if not path.is_file():
        raise InputError(f"{path}: there is no checkpoint to resume from")
    try:
        with safe_open(path, "pt") as file:
            tensors, metadata = {key: file.get_tensor(key) for key in file.keys()}, file.metadata()  # noqa: SIM118
        stored, progress = json.loads(metadata["settings"]), Progress(*json.loads(metadata["progress"]))
        stored = asdict(Settings(settings.network)) | stored  # an older release had fewer
        changed = [f"{name} {stored[name]}" for name, value in asdict(settings).items() if stored[name] != value]
        if not changed:
            for prefix, load in (("model.", model.load_state_dict), ("optimiser.", optimiser.restore)):
                load({key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)})
    except (SafetensorError, OSError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path}: is damaged, or is not a checkpoint of this network") from error
    if changed:
        raise InputError(f"{path}: was made with {', '.join(changed)}; resume with the same options")
    return progress
