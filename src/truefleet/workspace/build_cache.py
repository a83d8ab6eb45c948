"""Keep the compilers' caches that a base run filled: Go's build cache, and Jest's transformed files.

An empty cache can add half a minute to a test run, and an agent's code could poison a shared one. So what a base run
built is saved for the project, and each room starts from a copy of that.
"""

import contextlib
import hashlib
import os
import shutil
import time
from pathlib import Path

from truefleet.core.home import cache_dir

REFRESH_SECONDS = 86400
GO = "go-build"  # used where the user's own cache cannot be overlaid
JEST = "tmp/jest_*"


class BuildCache:
    def __init__(self, project: Path, scratch: Path, *, for_checks: bool) -> None:
        self._scratch = scratch
        self._saved = cache_dir() / "builds" / hashlib.sha256(os.fsencode(project)).hexdigest()[:16]
        self._patterns = (GO, JEST) if for_checks else (GO,)  # Jest's cache holds the text of ignored files

    def seed(self) -> None:
        self._copy(self._saved, self._scratch)

    def keep(self) -> None:
        """Save the caches for the project. Call this only where nothing but the user's own code has run."""
        if not (self._saved.exists() and time.time() - self._saved.stat().st_mtime < REFRESH_SECONDS):
            shutil.rmtree(self._saved, ignore_errors=True)
            self._copy(self._scratch, self._saved)

    def _copy(self, source: Path, target: Path) -> None:
        """Copy the caches that `target` lacks. Commands can write to a scratch folder, so no link is followed."""
        source, target = source.resolve(), target.resolve()
        for folder in (folder for pattern in self._patterns for folder in source.glob(pattern)):
            place = target / folder.relative_to(source)
            if folder.resolve() == folder and place.resolve() == place and not place.exists():
                with contextlib.suppress(OSError):  # an empty or partial cache is valid too
                    shutil.copytree(folder, place, symlinks=True)
