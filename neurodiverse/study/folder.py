"""A study's folder: its settings, the release and search that made it, and its finished trials."""

import json
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from neurodiverse.functions import ACTIVATIONS, OUTPUTS, function_set
from neurodiverse.storage import PARTIAL, digest, read_document, write_document
from neurodiverse.study.design import Design
from neurodiverse.study.trial import Run

_SETTINGS_FILE = "settings.json"
# An earlier release must refuse a folder that records what it would not check.
_FORMATS = {"study": 3, "trial": 2}


class Origin(NamedTuple):
    """What made some runs: a release, and a fingerprint of its search. None was not recorded."""

    release: str | None
    search: str | None

    def __str__(self) -> str:
        if self.release is None:
            return "an earlier release of neurodiverse"
        return f"neurodiverse {self.release} (search {self.search})"


def present_origin() -> Origin:
    """Return the origin of the runs that this process makes."""
    return Origin(version("neurodiverse"), _search_fingerprint())


def stored_settings(path: Path | None) -> dict[str, Any]:
    """Return the settings of the study in a folder, which are empty if there is none."""
    return _read_settings(claim) if path and (claim := path / _SETTINGS_FILE).exists() else {}


class Folder:
    """An output folder that is new, empty, or was made with the same settings.

    Attributes
    ----------
    path : Path
    origin : Origin
        That of its trials.
    """

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self.path, self._settings, self._claim = path, settings, path / _SETTINGS_FILE
        if path.exists() and not path.is_dir():
            raise ValueError(f"{path} is a file, not a folder; choose another.")
        path.mkdir(parents=True, exist_ok=True)
        # Listed first: a study that starts meanwhile writes its claim before any other file.
        has_files = any(entry.suffix != PARTIAL for entry in path.iterdir())
        if not self._claim.exists():
            if has_files:
                raise ValueError(f"{path} holds files, but no study; choose another folder.")
            # If another study got there first, its settings stay and are checked next.
            self._write_claim(overwrite=False)
        self.origin = self._check_claim()
        (path / "trials").mkdir(exist_ok=True)

    def adopt(self) -> None:
        """Record the present release and search, which would have made the same trials."""
        self._write_claim(overwrite=True)
        self.origin = present_origin()

    def load(self, dataset: int, run: int) -> list[Run] | None:
        """Return a finished trial's runs, given its data set's position in the study."""
        path = self._trial_path(dataset, run)
        if not path.exists():
            return None
        try:
            return [Run(**fields) for fields in _read(path, "trial")]
        except TypeError:
            raise ValueError(f"{path} is damaged; delete it to run that trial again.") from None

    def save(self, dataset: int, run: int, runs: list[Run]) -> None:
        """Keep a finished trial."""
        # The folder may have been deleted, and made again by another study.
        if (origin := self._check_claim()) != present_origin():
            raise ValueError(f"{self.path} now belongs to {origin}; choose another folder.")
        body = [one._asdict() for one in runs]
        write_document(self._trial_path(dataset, run), "trial", _FORMATS["trial"], body)

    def _write_claim(self, overwrite: bool) -> None:
        body = self._settings | present_origin()._asdict()
        write_document(self._claim, "study", _FORMATS["study"], body, overwrite=overwrite)

    def _check_claim(self) -> Origin:
        stored = _read_settings(self._claim)
        for name, value in self._settings.items():
            if stored.get(name) != value:
                raise ValueError(
                    f"{self.path} holds a study with other settings: {name} "
                    f"{stored.get(name)}, not {value}. Choose another folder."
                )
        return Origin(stored.get("release"), stored.get("search"))

    def _trial_path(self, dataset: int, run: int) -> Path:
        return self.path / "trials" / f"{dataset}-{run}.json"


@cache
def _search_fingerprint() -> str:
    """Hash our source, and the versions of the libraries that draw and compile its numbers."""
    files = Path(__file__).parents[1].rglob("*.py")
    sources = [digest(file.read_text(encoding="utf-8")) for file in files]
    return digest(" ".join([*sorted(sources), version("numpy"), version("numba")]))[:16]


def _read(path: Path, kind: str) -> Any:
    # The first release wrote these files without a checksum.
    return json.loads(read_document(path, kind, _FORMATS[kind], needs_checksum=False))


def _read_settings(path: Path) -> dict[str, Any]:
    """Read the settings, and add those that earlier formats gave no choice about."""
    stored = _read(path, "study")
    if not isinstance(stored, dict):
        raise ValueError(f"{path} is damaged.")
    if "release" in stored:
        return stored
    refine, own = (
        stored.get("refine", False),
        {f.name for f in (*ACTIVATIONS, *OUTPUTS) if f.recipe},
    )
    named = function_set("all" if refine else "thesis")
    functions = [name for name in named.activations + named.outputs if name not in own]
    return Design.of(strategy="genetic", refine=refine, functions=functions).settings([]) | stored
