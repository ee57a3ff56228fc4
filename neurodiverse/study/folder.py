"""A study's output folder: the settings that it belongs to, and its finished runs."""

import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from neurodiverse.storage import PARTIAL, read_document, write_document
from neurodiverse.study.trial import Run

_FORMAT = 1


class Folder:
    """An output folder that is new, empty, or was made with the same settings."""

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self.path, self._settings, self._claim = path, settings, path / "settings.json"
        if path.exists() and not path.is_dir():
            raise ValueError(f"{path} is a file, not a folder; choose another --out.")
        path.mkdir(parents=True, exist_ok=True)
        # Listed first: a study that starts meanwhile writes its claim before any other file.
        has_files = any(entry.suffix != PARTIAL for entry in path.iterdir())
        if not self._claim.exists():
            if has_files:
                raise ValueError(f"{path} holds files, but no study; choose another --out.")
            with suppress(FileExistsError):
                self._create_claim()
        self._check_claim()
        (path / "trials").mkdir(exist_ok=True)

    def _create_claim(self) -> None:
        """Write the settings, or raise FileExistsError if another study was first."""
        draft = self.path / f".{uuid.uuid4().hex}{PARTIAL}"
        write_document(draft, "study", _FORMAT, self._settings)
        try:
            self._claim.hardlink_to(draft)  # appears whole, and unlike a rename never replaces
        except OSError:  # FAT and some network drives have no links
            with self._claim.open("xb") as file:
                file.write(draft.read_bytes())
        finally:
            draft.unlink()

    def _check_claim(self) -> None:
        stored = read_document(self._claim, "study", _FORMAT)
        for name, value in self._settings.items():
            if stored.get(name) != value:
                raise ValueError(
                    f"{self.path} holds a study with other settings: {name} "
                    f"{stored.get(name)}, not {value}. Choose another --out."
                )

    def _trial_path(self, dataset: int, run: int) -> Path:
        return self.path / "trials" / f"{dataset}-{run}.json"

    def load(self, dataset: int, run: int) -> list[Run] | None:
        """Return a finished trial's runs, given its data set's position in the study."""
        path = self._trial_path(dataset, run)
        if not path.exists():
            return None
        try:
            return [Run(**fields) for fields in read_document(path, "trial", _FORMAT)]
        except TypeError:
            raise ValueError(f"{path} is damaged; delete it to run that trial again.") from None

    def save(self, dataset: int, run: int, runs: list[Run]) -> None:
        """Keep a finished trial."""
        self._check_claim()  # the folder may have been deleted, and made again by another study
        body = [one._asdict() for one in runs]
        write_document(self._trial_path(dataset, run), "trial", _FORMAT, body)
