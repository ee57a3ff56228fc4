"""A study's output folder: the settings that it belongs to, and its finished runs."""

from pathlib import Path
from typing import Any

from neurodiverse.storage import PARTIAL, read_document, write_document
from neurodiverse.study.trial import Run

_FORMAT = 1


class Folder:
    """An output folder that is new, empty, or was made with the same settings."""

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self.path = path
        claim = path / "settings.json"
        if path.exists() and not path.is_dir():
            raise ValueError(f"{path} is a file, not a folder; choose another --out.")
        if claim.exists():
            self._compare(read_document(claim, "study", _FORMAT), settings)
        else:
            path.mkdir(parents=True, exist_ok=True)
            if any(entry.suffix != PARTIAL for entry in path.iterdir()):
                raise ValueError(f"{path} holds files, but no study; choose another --out.")
            write_document(claim, "study", _FORMAT, settings)
        (path / "trials").mkdir(exist_ok=True)

    def _compare(self, stored: dict[str, Any], settings: dict[str, Any]) -> None:
        for name, value in settings.items():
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
        body = [one._asdict() for one in runs]
        write_document(self._trial_path(dataset, run), "trial", _FORMAT, body)
