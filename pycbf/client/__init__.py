"""The Python API. Every command is a thin layer over it."""
