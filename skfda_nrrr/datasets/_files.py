"""Data files of packages, downloaded once. `files.txt` has each one's commit and
hash.
"""

import os
import warnings
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pooch

_URL = "https://raw.githubusercontent.com/{source}/{name}"
_SOURCES = {"spm1d": "0todd0000/spm1d/{commit}/spm1d/data/datafiles"}  # Not on CRAN.


def read_r_data(path: str) -> dict[str, Any]:
    """Return the fields of the object in a file, given as "package/file"."""
    import rdata  # Slow to import, and needed only here.

    file = fetch_file(path)
    # The classes of R's objects are not needed, and rdata warns of each that it lacks.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        contents = rdata.read_rda(file, constructor_dict={}, default_encoding="ascii")
    return {str(name): value for name, value in contents[file.stem].items()}


def converted(name: str, write: Callable[[Path], object]) -> Path:
    """Return a study's file, which is written from its sources once."""
    if not (file := _root() / "studies" / name).exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=file.parent) as folder:  # None sees half a file.
            write(draft := Path(folder) / name)
            draft.replace(file)
    return file


def _root() -> Path:
    return Path(os.environ.get("SKFDA_NRRR_DATA") or pooch.os_cache("skfda-nrrr"))


def fetch_file(path: str) -> Path:
    lines = (files(__package__) / "files.txt").read_text("ascii").splitlines()
    _, commit, checksum = next(
        line.split() for line in lines if line.split()[0] == path
    )
    package, name = path.split("/")
    source = _SOURCES.get(package, f"cran/{package}/{{commit}}/data")
    url = _URL.format(source=source.format(commit=commit), name=name)
    store = pooch.create(
        _root() / package,
        "",
        registry={name: checksum},
        urls={name: url},
        retry_if_failed=3,
    )
    try:
        return Path(store.fetch(name, processor=_shared))
    except (OSError, ValueError) as error:  # pooch's wrong checksum is a ValueError.
        raise OSError(
            f"Could not get {url}. Download the files there by other means and put "
            f"them in {store.abspath}, or set SKFDA_NRRR_DATA to a folder that has "
            f"them in {package}/."
        ) from error


def _shared(path: str, action: str, _: object) -> str:
    """Let others read a download, which pooch leaves private."""
    if action != "fetch":
        os.chmod(path, 0o644)
    return path
