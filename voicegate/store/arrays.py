"""Named arrays as one blob. It is a zip, so each array has a checksum, and it is read without pickle."""

import io
import zipfile
from collections.abc import Mapping

import numpy as np

from voicegate.audio.units import Vectors
from voicegate.store.database import Database

_LARGEST = 1 << 20


def pack(arrays: Mapping[str, Vectors]) -> bytes:
    blob = io.BytesIO()
    np.savez(blob, allow_pickle=False, **arrays)
    return blob.getvalue()


def unpack(blob: bytes, database: Database) -> dict[str, Vectors]:
    try:
        with np.load(io.BytesIO(blob), allow_pickle=False) as archive:
            if sum(item.file_size for item in archive.zip.infolist()) > _LARGEST:
                raise ValueError
            arrays = {name: archive[name].astype(np.float32) for name in archive.files}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError
    except (ValueError, TypeError, KeyError, OSError, EOFError, NotImplementedError, zipfile.BadZipFile) as error:
        raise database.damaged("a voiceprint cannot be read") from error
    return arrays
