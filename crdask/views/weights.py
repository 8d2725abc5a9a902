"""Finding a pretrained model's files, on disk or on the Hugging Face Hub, and hashing them."""

import hashlib
import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from crdask.errors import InputError

log = logging.getLogger("crdask")

CONFIG, PREPROCESSOR, WEIGHTS = "config.json", "preprocessor_config.json", "model*.safetensors"
# A model of images and text, such as CLIP, keeps its image processor's settings inside this file.
PROCESSOR = "processor_config.json"
FILES = (CONFIG, PREPROCESSOR, PROCESSOR, WEIGHTS)  # nothing else is downloaded or read


def find_model_folder(model: str) -> Path:
    """The folder of a model that is named by its folder, or by its name on the Hub."""
    folder = Path(model) if Path(model).is_dir() else _from_hub(model)
    if absent := _missing_files(folder):
        raise InputError(
            f"the encoder {model} has no {' or '.join(absent)}; it needs the files that "
            "save_pretrained writes for a model, as safetensors, and for its image processor"
        )
    return folder


def weights_digest(folder: Path) -> str:
    """Return a hash of the model's configuration, its preprocessor's file and its weights."""
    whole = hashlib.sha256()
    for pattern in (CONFIG, PREPROCESSOR, WEIGHTS):
        for path in sorted(folder.glob(pattern)):
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def processor_settings(folder: Path) -> dict[str, Any]:
    """Return the image processor's settings, from the file in which `transformers` finds them."""
    settings = _nested_settings(folder)
    return dict(json.loads((folder / PREPROCESSOR).read_bytes())) if settings is None else settings


def processor_digest(folder: Path) -> str:
    """Return a hash of the image processor's settings."""
    text = json.dumps(processor_settings(folder), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _nested_settings(folder: Path) -> dict[str, Any] | None:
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
    """A cached copy is used without asking the Hub, so a model never changes under its user."""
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
