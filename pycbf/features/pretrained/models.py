"""Finds the model that a field names."""

from typing import Protocol

from pycbf.errors import CbfError
from pycbf.features.dense import Matrix


class Unreadable(Exception):
    """A model cannot take one of the contents that it was given."""

    def __init__(self, position: int, problem: str) -> None:
        self.position = position
        self.problem = problem


class Model(Protocol):
    identity: str  # changes whenever the vectors could

    def encode(self, contents: list[bytes]) -> Matrix: ...


def text_model(name: str) -> Model:
    raise CbfError(f'the model "{name}" cannot be loaded', "This version has no pretrained models.")


image_model = text_model
