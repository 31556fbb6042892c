"""Builds and loads the peers in bench/peers, which are written in C."""

import ctypes
import subprocess
import tempfile
from functools import cache

import torch
from library import ROOT

OPTIONS = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]


@cache
def load_peer(name: str, *libraries: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, result = f"{ROOT}/bench/peers/{name}.c", f"{folder}/{name}.so"
        subprocess.run(["cc", *OPTIONS, source, "-o", result, *libraries], check=True)
        return ctypes.CDLL(result)


def address(tensor: torch.Tensor) -> ctypes.c_void_p:
    return ctypes.c_void_p(tensor.data_ptr())
