"""This module packs named arrays into one blob. The blob is a zip, so each array has a checksum. No pickle is used."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Mapping

import numpy as np
import numpy.typing as npt

from voicegate.audio.units import Vectors

_LARGEST = 1 << 20
"""The most bytes that a blob may unpack to. It is a chosen limit, five times the largest voiceprint stored."""
_QUANTISED_FROM = 40_000
"""An array of this many values or more is stored with 8 bits for each. Only an `mfcc` codebook is that large."""
_STEP = ".step"
"""This ends the name of the array that holds the quantisation step of each row."""


def pack(arrays: Mapping[str, Vectors]) -> bytes:
    blob, stored = io.BytesIO(), dict[str, npt.ArrayLike](arrays)
    for name, array in arrays.items():
        if array.size >= _QUANTISED_FROM:
            step = np.abs(array).max(axis=-1, keepdims=True) / 127
            stored |= {name: np.rint(array / np.where(step, step, 1)).astype(np.int8), name + _STEP: step}
    np.savez(blob, allow_pickle=False, **stored)
    return blob.getvalue()


def unpack(blob: bytes) -> dict[str, Vectors]:
    """Returns the arrays by name, or an empty dict if the blob is damaged."""
    try:
        with np.load(io.BytesIO(blob), allow_pickle=False) as archive:
            if sum(item.file_size for item in archive.zip.infolist()) > _LARGEST:
                return {}
            arrays = {name: archive[name].astype(np.float32) for name in archive.files}
        for name in [name for name in arrays if name + _STEP in arrays]:
            arrays[name] *= arrays.pop(name + _STEP)
    except (ValueError, TypeError, KeyError, OSError, EOFError, NotImplementedError, zipfile.BadZipFile):
        return {}
    return arrays if all(np.isfinite(array).all() for array in arrays.values()) else {}


def with_checksum(data: bytes) -> bytes:
    """Guards bytes that are no arrays in the same way."""
    return zlib.crc32(data).to_bytes(4) + data


def without_checksum(blob: bytes) -> bytes:
    """Returns the bytes, or none at all if the blob is damaged."""
    return blob[4:] if isinstance(blob, bytes) and with_checksum(blob[4:]) == blob else b""


def digest_of(blob: bytes) -> str:
    """Names a voiceprint by its content, so that it has the same name in every store, backup and export."""
    return hashlib.sha256(blob).hexdigest()[:16]
