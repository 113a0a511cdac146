"""Embeddings from an OpenAI-compatible endpoint, which the job's environment names."""

import hashlib
import os
from typing import Any

import numpy as np

from pycbf.errors import CbfError
from pycbf.extras import need
from pycbf.features.dense import Matrix
from pycbf.features.pretrained.base import Unreadable

BATCH = 64
RETRIES = 6
BACKOFF_SECONDS = 1.0
TIMEOUT_SECONDS = 120

_BAD_INPUT = (400, 413, 422)
_HINT = "Check PYCBF_EMBEDDING_URL, PYCBF_EMBEDDING_KEY and the model's name, then run the job again."


class Endpoint:
    def __init__(self, model: str) -> None:
        self._model = model
        self._url = os.environ.get("PYCBF_EMBEDDING_URL", "").rstrip("/").removesuffix("/embeddings")
        self._key = os.environ.get("PYCBF_EMBEDDING_KEY", "").strip()
        if not self._url:
            raise CbfError(
                f'the model "api:{model}" needs an endpoint',
                "Set PYCBF_EMBEDDING_URL, such as https://api.openai.com/v1, and PYCBF_EMBEDDING_KEY.",
            )
        self.identity = f"Endpoint:{hashlib.sha256(self._url.encode()).hexdigest()[:16]}:{model}"

    def encode(self, contents: list[bytes]) -> Matrix:
        texts = [content.decode() for content in contents]
        with self._session() as session:
            starts = range(0, len(texts), BATCH)
            return np.vstack([self._vectors(session, texts[start : start + BATCH], start) for start in starts])

    def _session(self) -> Any:
        """Waits as long as Retry-After says, or else twice as long each time."""
        requests = need("requests", "endpoint")
        retry = requests.adapters.Retry(
            total=RETRIES,
            backoff_factor=BACKOFF_SECONDS,
            status_forcelist=(408, 429, 500, 502, 503, 504),
            allowed_methods=["POST"],
            raise_on_status=False,
        )
        session = requests.Session()
        session.mount(self._url, requests.adapters.HTTPAdapter(max_retries=retry))
        if self._key:
            session.headers["Authorization"] = f"Bearer {self._key}"
        return session

    def _vectors(self, session: Any, texts: list[str], position: int) -> Matrix:
        response = self._post(session, texts)
        if response.status_code in _BAD_INPUT and len(texts) > 1:  # too many at once, or one bad text
            half = len(texts) // 2
            first = self._vectors(session, texts[:half], position)
            return np.vstack([first, self._vectors(session, texts[half:], position + half)])
        if response.status_code != 200:
            said = response.text.replace(self._key, "***") if self._key else response.text
            answer = f"{response.status_code} {' '.join(said.split())[:300]}"
            if response.status_code in _BAD_INPUT and self._post(session, ["test"]).status_code == 200:
                raise Unreadable(position, f"was refused by the embedding endpoint: {answer}")
            raise CbfError(f"the embedding endpoint answered {answer}", _HINT)
        try:
            by_index = {entry["index"]: entry["embedding"] for entry in response.json()["data"]}
            return np.array([list(by_index[index]) for index in range(len(texts))], np.float32)
        except (ValueError, KeyError, TypeError):
            raise CbfError("the embedding endpoint did not give one vector for each text", _HINT) from None

    def _post(self, session: Any, texts: list[str]) -> Any:
        body = {"model": self._model, "input": texts, "encoding_format": "float"}
        try:
            url = f"{self._url}/embeddings"
            return session.post(url, json=body, timeout=TIMEOUT_SECONDS, allow_redirects=False)
        except (OSError, ValueError) as error:  # its text may hold the address or the key
            raise CbfError(f"the embedding endpoint cannot be reached: {type(error).__name__}", _HINT) from None
