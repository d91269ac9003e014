"""This module fetches the CAM++ network from the model hub and checks its hash. A running gate never fetches."""

import hashlib
import logging
import os
import shutil
from pathlib import Path

from voicegate.errors import ModelError
from voicegate.recognition.voice.model import CAMPPLUS
from voicegate.system.files import umask

PINNED: dict[str, str] = CAMPPLUS.config["download"]
"""The repo, revision, file and SHA-256 of the network."""
_HUB_TIMEOUT_SECONDS = 4
"""How long to wait for the hub. It was chosen to be short, since someone may be enrolling with no internet."""

log = logging.getLogger(__name__)


def network_path(models: Path) -> Path:
    """Returns where the network is kept in the folder of `[store] models`."""
    return models / CAMPPLUS.name / PINNED["file"]


def is_downloaded(models: Path) -> bool:
    """Says whether the network is there and undamaged."""
    return network_path(models).is_file() and _has_pinned_hash(network_path(models))


def fetch_network(models: Path) -> None:
    """Downloads the network into `models`, unless it is there already. Raises `ModelError` if that fails."""
    if is_downloaded(models):
        return
    download, target = _download(), network_path(models)
    if not _has_pinned_hash(download):
        raise ModelError(f"The speaker model failed its hash check; delete {download} and try again.")
    partial = target.with_suffix(".partial")
    # Root may be fetching the file for the service's user, who must be able to read it.
    with umask(0o022):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(download, partial)
    partial.replace(target)


def _has_pinned_hash(path: Path) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == PINNED["sha256"]


def _download() -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # The import comes late, because the library reads that variable when it is imported.
    import huggingface_hub as hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars("huggingface_hub")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    repo, file, revision = PINNED["repo"], PINNED["file"], PINNED["revision"]
    cached = hub.try_to_load_from_cache(repo, file, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    try:
        # The download retries for minutes, so first see whether the hub answers at all.
        hub.get_hf_file_metadata(
            hub.hf_hub_url(repo, file, revision=revision), token=False, timeout=_HUB_TIMEOUT_SECONDS
        )
        log.info("Fetching the speaker model (%s).", file)
        return Path(hub.hf_hub_download(repo, file, revision=revision, token=False))
    except Exception as error:
        # The hub client passes on its HTTP library's errors, which vary by release.
        cause = str(error).strip().partition("\n")[0].split(". ")[0].rstrip(".").removesuffix(": None")
        raise ModelError(
            f"Cannot fetch the speaker model from huggingface.co ({cause[:80]}); run `voicegate model` when online."
        ) from error
