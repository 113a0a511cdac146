"""Finds the model that a field names, and keeps it loaded while its files stay the same."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path

from pycbf.errors import CbfError
from pycbf.extras import need
from pycbf.features.fields import Embedding, Image
from pycbf.features.pretrained.base import Model
from pycbf.features.pretrained.endpoint import Endpoint
from pycbf.features.pretrained.networks import ONNX_FILES, ImageModel, SentenceModel, model_files
from pycbf.features.pretrained.places import allowed_path, fingerprint
from pycbf.features.pretrained.words import WordVectors

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_SETTINGS = ["config.json", "*_config.json", "modules.json", "tokenizer.json", "1_Pooling/config.json"]
_HINT = (
    'Give a Hugging Face name such as "Xenova/all-MiniLM-L6-v2", "api:NAME" for an endpoint, '
    "or a path inside a folder that the job's PYCBF_MODEL_PATH lists."
)


def find_model(field: Embedding | Image) -> Model:
    for_text = isinstance(field, Embedding)
    if for_text and field.model.startswith("api:"):
        return Endpoint(field.model.removeprefix("api:"))
    path = allowed_path(field.model, "PYCBF_MODEL_PATH") or _downloaded(field.model)
    if for_text and path.is_file():
        return _loaded(WordVectors, path, fingerprint([path]))
    return _loaded(SentenceModel if for_text else ImageModel, path, fingerprint(model_files(path)))


@lru_cache(maxsize=4)
def _loaded(kind: Callable[[Path, str], Model], path: Path, digest: str) -> Model:
    return kind(path, digest)


@cache
def _downloaded(name: str) -> Path:
    """The model's ONNX export or, where it has none, its safetensors. Never its code or a pickle."""
    if not _HUB_NAME.fullmatch(name):
        raise CbfError(f'the model "{name}" is not found', _HINT)
    hub = need("huggingface_hub", "models")
    try:
        folder = Path(hub.snapshot_download(name, allow_patterns=[*_SETTINGS, *ONNX_FILES]))
        if not any((folder / file).exists() for file in ONNX_FILES):
            need("torch", "torch")
            folder = Path(hub.snapshot_download(name, allow_patterns=["model.safetensors"]))
    except CbfError:
        raise
    except Exception as error:  # the hub's client raises its own errors and its HTTP library's
        reason = str(error).strip().partition("\n")[0]
        raise CbfError(f'the model "{name}" cannot be downloaded: {reason}', _HINT) from None
    return folder
