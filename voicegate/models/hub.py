"""Fetches the pinned models and checks their hashes. A running gate never fetches."""

import hashlib
import logging
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from voicegate.errors import ModelError
from voicegate.system.files import umask

_ANSWER_SECONDS = 4

log = logging.getLogger(__name__)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class PinnedModel:
    title: str
    folder_name: str
    repo: str
    revision: str
    files: dict[str, str]
    """The SHA-256 of each path in the repo."""

    def folder(self, models: Path) -> Path:
        return models / self.folder_name

    def paths(self, models: Path) -> list[Path]:
        return [self.folder(models) / name for name in self.files]

    def missing(self, models: Path) -> list[str]:
        """The files that are absent or damaged."""
        found = zip(self.files.items(), self.paths(models), strict=True)
        return [name for (name, digest), path in found if not path.is_file() or sha256(path) != digest]

    def fetch(self, models: Path) -> None:
        for name in self.missing(models):
            download = self._download(name)
            if sha256(download) != self.files[name]:
                raise ModelError(f"The {self.title} failed its hash check; delete {download} and try again.")
            target = self.folder(models) / name
            partial = target.with_suffix(".partial")
            with umask(0o022):  # root fetches for the service's user
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(download, partial)
            partial.replace(target)

    def _download(self, name: str) -> Path:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        import huggingface_hub as hub  # late: it reads that variable at import
        from huggingface_hub.utils.tqdm import disable_progress_bars

        disable_progress_bars("huggingface_hub")
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        cached = hub.try_to_load_from_cache(self.repo, name, revision=self.revision)
        if isinstance(cached, str):
            return Path(cached)
        try:
            # The download retries for minutes, so first see whether the hub answers at all.
            url = hub.hf_hub_url(self.repo, name, revision=self.revision)
            hub.get_hf_file_metadata(url, token=False, timeout=_ANSWER_SECONDS)
            log.info("Fetching the %s (%s).", self.title, name)
            return Path(hub.hf_hub_download(self.repo, name, revision=self.revision, token=False))
        except Exception as error:  # the hub client passes on its HTTP library's errors, which vary by release
            cause = str(error).strip().partition("\n")[0].split(". ")[0].rstrip(".").removesuffix(": None")
            raise ModelError(
                f"Cannot fetch the {self.title} from huggingface.co ({cause[:80]}); run `voicegate model` when online."
            ) from error


SPEAKER = PinnedModel(
    "speaker model",
    "campplus",
    "csukuangfj/speaker-embedding-models",
    "0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    {
        "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx": (
            "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2"
        )
    },
)
