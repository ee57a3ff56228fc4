"""Pen trajectories, read from the files of SVC2004 task 2."""

import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import make_interp_spline

CHANNELS = ("x", "y", "time", "button", "azimuth", "altitude", "pressure")
X, Y, TIME, BUTTON, AZIMUTH, ALTITUDE, PRESSURE = range(len(CHANNELS))
N_POINTS = 300

_FILE_NAME = re.compile(r"U(\d+)S(\d+)\.TXT", re.IGNORECASE)
_LAST_GENUINE = 20
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
_DAMAGED = (shutil.ReadError, tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError)

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]


class Trajectories(NamedTuple):
    """Resampled trajectories, and what is known of each.

    Attributes
    ----------
    points : array of shape (n_trajectories, 7, 300)
        x and y are centred, and time counts milliseconds from the start.
    n_strokes, writer, is_genuine : arrays of shape (n_trajectories,)
        A skilled forgery's writer is the one whom it imitates.
    """

    points: Floats
    n_strokes: Integers
    writer: Integers
    is_genuine: NDArray[np.bool_]

    def of(self, writers: ArrayLike) -> Trajectories:
        """Return the trajectories of some writers."""
        kept = np.isin(self.writer, writers)
        return Trajectories._make(field[kept] for field in self)


def read_trajectories(source: Path) -> Trajectories:
    """Read a folder and those within it, an archive, or a folder that holds just one archive."""
    if source.is_file():
        return _read_archive(source)
    if files := _find_files(source):
        return _read_files(files)
    archives = [path for path in source.iterdir() if path.name.endswith(_ARCHIVES)]
    if len(archives) != 1:
        raise ValueError(f"{source} holds neither files such as U1S1.TXT nor a single archive.")
    return _read_archive(archives[0])


def _read_archive(archive: Path) -> Trajectories:
    with tempfile.TemporaryDirectory() as folder:
        try:
            # The filter keeps a tar file's members inside the folder, as zip's always are.
            is_zip = archive.suffix == ".zip"
            shutil.unpack_archive(archive, folder, filter=None if is_zip else "data")
        except _DAMAGED as error:
            raise ValueError(f"{archive} cannot be unpacked: {error}") from None
        try:
            return read_trajectories(Path(folder))
        except ValueError as error:
            raise ValueError(str(error).replace(folder, str(archive))) from None


def _find_files(folder: Path) -> dict[tuple[int, int], Path]:
    """Return each file under its writer and its number."""
    files: dict[tuple[int, int], Path] = {}
    for path in sorted(folder.rglob("*")):
        if name := _FILE_NAME.fullmatch(path.name):
            first = files.setdefault((int(name[1]), int(name[2])), path)
            if first != path:
                raise ValueError(f"{first} and {path} name one trajectory: keep only task 2's.")
    return dict(sorted(files.items()))


def _read_files(files: dict[tuple[int, int], Path]) -> Trajectories:
    recordings = [read_recording(path) for path in files.values()]
    writers, numbers = np.transpose(list(files))
    points = np.array([resample(recording) for recording in recordings])
    n_strokes = np.array([count_strokes(recording) for recording in recordings])
    return Trajectories(points, n_strokes, writers, numbers <= _LAST_GENUINE)


def read_recording(path: Path) -> Floats:
    """Return one file's points, of shape (7, n_points), or name the line that is malformed."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]

    def parse(number: int, line: str, names: tuple[str, ...]) -> list[int]:
        fields = line.split()
        if len(fields) != len(names) or not all(re.fullmatch(r"-?\d{1,15}", f) for f in fields):
            raise ValueError(
                f"{path}, line {number}: expected {len(names)} whole number(s) "
                f"({', '.join(names)}), but found {line[:60]!r}."
            )
        return [int(field) for field in fields]

    header, *body = lines or [(1, "")]
    (count,) = parse(*header, ("the point count",))
    points = [parse(*line, CHANNELS) for line in body]
    if count != len(points):
        raise ValueError(f"{path}, line {header[0]}: says {count} points, but has {len(points)}.")
    if count < 2:
        raise ValueError(f"{path}, line {header[0]}: a trajectory needs at least 2 points.")
    recording = np.array(points, float).T
    recording[BUTTON] %= 2  # only the lowest bit tells whether the pen is down
    return recording


def count_strokes(recording: Floats) -> int:
    """Count the times that the pen comes down."""
    return int(np.sum(np.diff(recording[BUTTON], prepend=0) > 0))


def resample(recording: Floats) -> Floats:
    """Return 300 points, evenly spread over the recorded ones, of shape (7, 300)."""
    # Timestamps repeat and even run backwards, so the order of the points is the axis.
    positions = np.linspace(0, 1, recording.shape[1])
    points: Floats = make_interp_spline(positions, recording, k=1, axis=1)(
        np.linspace(0, 1, N_POINTS)
    )
    points[TIME] = np.maximum.accumulate(points[TIME] - points[TIME, 0])
    points[[X, Y]] -= points[[X, Y]].mean(axis=1, keepdims=True)
    return points
