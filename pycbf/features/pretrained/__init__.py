"""Embeddings of text and images by pretrained models, cached by content and model."""

from pycbf.features.pretrained.cached import EmbeddingCache, embedded, identify

__all__ = ["EmbeddingCache", "embedded", "identify"]
