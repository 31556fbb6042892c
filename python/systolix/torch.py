"""Importing this registers the operators of the namespace systolix with PyTorch.

A process needs it to load a saved program that calls kernels. A call registers them by itself.
"""

from . import _torch  # noqa: F401
