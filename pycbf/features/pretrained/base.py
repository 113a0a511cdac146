"""What every pretrained model offers."""

from typing import Protocol

from pycbf.features.dense import Matrix


class Model(Protocol):
    identity: str  # changes whenever the vectors could

    def encode(self, contents: list[bytes]) -> Matrix:
        """A row for each content: UTF-8 text, or an image file."""


class Unreadable(Exception):
    """A model cannot take one of the contents that it was given."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(position, problem)
        self.position = position
        self.problem = problem
