"""Neural models of sentences and images, in Hugging Face's folder layout."""

import io
import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycbf.errors import CbfError
from pycbf.extras import need
from pycbf.features.dense import Matrix
from pycbf.features.pretrained.base import Unreadable

ONNX_FILES = ("onnx/model.onnx", "onnx/model.onnx_data", "model.onnx", "model.onnx_data")
DEFAULT_TOKENS = 256
MAX_PIXELS = 100_000_000
_BATCH = 16

Arrays = dict[str, NDArray[Any]]


def model_files(folder: Path) -> list[Path]:
    """The files that decide a model's vectors."""
    weights = [folder / name for name in ONNX_FILES if (folder / name).is_file()]
    weights = weights or list(folder.glob("model*.safetensors"))
    if not weights:
        raise CbfError(f"there is no model in {folder}", "It needs model.onnx or model.safetensors.")
    return [*weights, *folder.glob("*.json"), *folder.glob("1_Pooling/config.json")]


class _Network:
    """Runs on ONNX Runtime where the folder has an export, else on PyTorch."""

    def __init__(self, folder: Path, digest: str) -> None:
        self.identity = f"{type(self).__name__}:{digest}"
        self._folder = folder

    def _settings(self, name: str) -> Any:
        file = self._folder / name
        return json.loads(file.read_bytes()) if file.exists() else {}

    @cached_property
    def _run(self) -> Callable[[Arrays], Arrays]:
        weights = model_files(self._folder)[0]
        return _onnx(weights) if weights.suffix == ".onnx" else _torch(self._folder)

    def encode(self, contents: list[bytes]) -> Matrix:
        try:
            return self._encode(contents).astype(np.float32)
        except (CbfError, Unreadable):
            raise
        except Exception as error:  # tokenizers and ONNX Runtime raise bare exceptions
            raise CbfError(
                f"the model in {self._folder} does not run: {error}",
                "Check that it is whole, and made for this kind of field.",
            ) from error

    def _encode(self, contents: list[bytes]) -> NDArray[Any]:
        raise NotImplementedError


class SentenceModel(_Network):
    @cached_property
    def _tokenizer(self) -> Any:
        if any("Dense" in module["type"] for module in self._settings("modules.json")):
            raise CbfError(
                f"the model in {self._folder} has layers after its pooling, which are not supported",
                "Choose another model, or store this one's vectors in a vector field.",
            )
        tokenizer = need("tokenizers", "models").Tokenizer.from_file(str(self._folder / "tokenizer.json"))
        limit = self._settings("sentence_bert_config.json").get("max_seq_length") or DEFAULT_TOKENS
        tokenizer.enable_truncation(limit)
        tokenizer.enable_padding(pad_id=self._settings("config.json").get("pad_token_id") or 0)
        return tokenizer

    def _encode(self, contents: list[bytes]) -> NDArray[Any]:
        order = np.argsort([len(content) for content in contents])  # texts of like length need little padding
        batches = (order[start : start + _BATCH] for start in range(0, len(order), _BATCH))
        vectors = np.vstack([self._pooled([contents[row].decode() for row in batch]) for batch in batches])
        return vectors[np.argsort(order)]

    def _pooled(self, texts: list[str]) -> NDArray[Any]:
        encodings = self._tokenizer.encode_batch(texts)
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        outputs = self._run({"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
        tokens = next(iter(outputs.values()))
        pooling = self._settings("1_Pooling/config.json")
        if pooling.get("pooling_mode_cls_token"):
            return tokens[:, 0]
        if pooling.get("pooling_mode_lasttoken"):
            return np.asarray(tokens[np.arange(len(texts)), mask.sum(axis=1) - 1])
        if pooling.get("pooling_mode_max_tokens"):
            return np.asarray(np.where(mask[:, :, None], tokens, -np.inf).max(axis=1))
        return np.asarray(np.einsum("ijk,ij->ik", tokens, mask / mask.sum(axis=1, keepdims=True)))


class ImageModel(_Network):
    def _encode(self, contents: list[bytes]) -> NDArray[Any]:
        settings = self._settings("preprocessor_config.json")
        vectors = []
        for start in range(0, len(contents), _BATCH):
            batch = enumerate(contents[start : start + _BATCH], start)
            outputs = self._run({"pixel_values": np.stack([_pixels(*image, settings) for image in batch])})
            vectors.append(_summary(outputs))
        return np.vstack(vectors)


def _summary(outputs: Arrays) -> NDArray[Any]:
    """One row for each image: CLIP's projection, a transformer's class token, or a feature map's mean."""
    output = outputs.get("image_embeds", next(iter(outputs.values())))
    if output.ndim == 4:
        return np.asarray(output.mean(axis=(2, 3)))
    return output[:, 0] if output.ndim == 3 else output


def _pixels(position: int, content: bytes, settings: dict[str, Any]) -> NDArray[np.float32]:
    """The picture upright, on white, cropped about its centre and scaled as the model was trained."""
    pillow, operations = need("PIL.Image", "models"), need("PIL.ImageOps", "models")
    size = settings.get("crop_size") or settings.get("size") or 224
    side = size if isinstance(size, int) else size.get("height") or size["shortest_edge"]
    try:
        picture = pillow.open(io.BytesIO(content), formats=["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF"])
        if picture.width * picture.height > MAX_PIXELS:
            raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
        picture.draft("RGB", (2 * side, 2 * side))  # a large JPEG decodes at a fraction of its size
        picture = operations.exif_transpose(picture).convert("RGBA")
    except pillow.UnidentifiedImageError:
        raise Unreadable(position, "is not a JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF image") from None
    except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError) as error:
        raise Unreadable(position, f"is not a readable image: {error}") from None
    picture = operations.fit(picture, (side, side))
    picture = pillow.alpha_composite(pillow.new("RGBA", picture.size, "white"), picture).convert("RGB")
    pixels = (np.asarray(picture) / 255 - settings.get("image_mean", 0)) / settings.get("image_std", 1)
    return np.asarray(pixels.transpose(2, 0, 1), np.float32)


def _onnx(file: Path) -> Callable[[Arrays], Arrays]:
    session = need("onnxruntime", "models").InferenceSession(file, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]

    def run(inputs: Arrays) -> Arrays:
        wanted = {given.name: inputs[given.name] for given in session.get_inputs()}
        return dict(zip(names, session.run(names, wanted), strict=True))

    return run


def _torch(folder: Path) -> Callable[[Arrays], Arrays]:
    torch, transformers = need("torch", "torch"), need("transformers", "torch")
    network = transformers.AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False)

    def run(inputs: Arrays) -> Arrays:
        tensors = {name: torch.from_numpy(rows) for name, rows in inputs.items() if name != "token_type_ids"}
        with torch.inference_mode():
            return {"last_hidden_state": network(**tensors).last_hidden_state.float().numpy()}

    return run
