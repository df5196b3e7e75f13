"""Seeded numbers that look random. Splits depend on these bits, so they must never change."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]


def draw(seed: int, purpose: str, key: str) -> int:
    """Return 64 random-looking bits that depend on the arguments alone."""
    digest = hashlib.blake2b(f"{seed}\0{purpose}\0{key}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big")


def draw_each(seed: int, purpose: str, keys: Iterable[str]) -> Hashes:
    """Return the `draw` of each key, in half the time."""
    start, digests = hashlib.blake2b(f"{seed}\0{purpose}\0".encode(), digest_size=8), []
    for key in keys:
        state = start.copy()
        state.update(key.encode())
        digests.append(state.digest())
    return np.frombuffer(b"".join(digests), ">u8").astype(np.uint64)


def mix(words: Hashes) -> Hashes:
    """Return SplitMix64's finalizer of each word: one to one, and random to look at."""
    words = words ^ words >> np.uint64(30)
    words *= 0xBF58476D1CE4E5B9
    words ^= words >> 27
    words *= 0x94D049BB133111EB
    words ^= words >> 31
    return words


def draws(seed: int, purpose: str, hashes: Hashes) -> Hashes:
    """Return 64 random-looking bits for each hash, which depend on the arguments alone."""
    return mix(hashes ^ np.uint64(draw(seed, purpose, "")))
