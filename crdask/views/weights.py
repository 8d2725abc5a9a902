"""Finding a pretrained model's files, on disk or on the Hugging Face Hub, and hashing them."""

import hashlib
import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from crdask.errors import InputError

log = logging.getLogger("crdask")

CONFIG = "config.json"
PREPROCESSOR = "preprocessor_config.json"
WEIGHTS = "model*.safetensors"
# A model of images and text, such as CLIP, keeps its image processor's settings inside this file.
PROCESSOR = "processor_config.json"
FILES = (CONFIG, PREPROCESSOR, PROCESSOR, WEIGHTS)  # nothing else is downloaded or read


def find_model_folder(model: str) -> Path:
    """Return the folder of a `model`, which is named by its folder or by its name on the Hub.

    Raises
    ------
    InputError
        If the model cannot be downloaded, or lacks a file that it needs.
    """
    folder = Path(model) if Path(model).is_dir() else _from_hub(model)
    if missing := _missing_files(folder):
        raise InputError(
            f"the encoder {model} has no {' or '.join(missing)}; it needs the files that "
            "save_pretrained writes for a model, as safetensors, and for its image processor"
        )
    return folder


def weights_digest(folder: Path) -> str:
    """Return a hash of the configuration, the preprocessor's file and the weights in `folder`."""
    combined = hashlib.sha256()
    for pattern in (CONFIG, PREPROCESSOR, WEIGHTS):
        for path in sorted(folder.glob(pattern)):
            with path.open("rb") as file:
                combined.update(hashlib.file_digest(file, "sha256").digest())
    return combined.hexdigest()


def processor_settings(folder: Path) -> dict[str, Any]:
    """Return the image processor's settings, from where `transformers` finds them in `folder`."""
    settings = _nested_settings(folder)
    return dict(json.loads((folder / PREPROCESSOR).read_bytes())) if settings is None else settings


def processor_digest(folder: Path) -> str:
    """Return a hash of the image processor's settings in `folder`."""
    text = json.dumps(processor_settings(folder), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _nested_settings(folder: Path) -> dict[str, Any] | None:
    """Return the image processor's settings if they are inside PROCESSOR, or else None."""
    if not (folder / PROCESSOR).is_file():
        return None
    parts: dict[str, dict[str, Any]] = json.loads((folder / PROCESSOR).read_bytes())
    return parts.get("image_processor")


def _missing_files(folder: Path) -> list[str]:
    needed = [CONFIG, WEIGHTS]
    if _nested_settings(folder) is None:
        needed.append(PREPROCESSOR)
    return [pattern for pattern in needed if not any(folder.glob(pattern))]


def _from_hub(model: str) -> Path:
    """Return the model's folder in the Hub's cache, after downloading it if need be.

    A cached copy is used without asking the Hub, so a model never changes under its user.
    """
    from huggingface_hub import snapshot_download

    try:
        with suppress(FileNotFoundError):
            cached = snapshot_download(model, allow_patterns=list(FILES), local_files_only=True)
            if not _missing_files(Path(cached)):
                return Path(cached)
        log.warning(f"Downloading the encoder {model} from the Hugging Face Hub.")
        return Path(snapshot_download(model, allow_patterns=list(FILES)))
    except Exception as error:  # the client's errors, and its HTTP library's, share no class
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"the encoder {model} is not a folder, and cannot be downloaded: {reason}"
        ) from error
