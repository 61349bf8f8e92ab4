"""The releases, taken from git history, and a way to run Python on their code or on today's."""

import atexit
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.cluster.fixtures import lacking

#: The commit of the release that wrote each format.
RELEASES = {1: "b743e7f", 2: "e09942e"}
ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Code:
    """One version of Rescind, which child processes import instead of the installed one."""

    root: Path
    #: Folders to put on the path as well.
    extra: tuple[Path, ...] = ()

    @property
    def variables(self):
        packages = [self.root / name for name in ("schema", "streams", "sdk", "services")]
        return {"PYTHONPATH": os.pathsep.join(map(str, [*self.extra, *packages]))}

    def attempt(self, *arguments, cwd=ROOT, **variables):
        """Run Python with these arguments, and with no key or ledger from the environment."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if "API_KEY" not in name and not name.startswith(("RESCIND_", "PYTEST_"))
        }
        command = [sys.executable, *map(str, arguments)]
        env = inherited | self.variables | variables
        return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)

    def python(self, *arguments, **options):
        """As `attempt`, and it must succeed. Returns what it printed."""
        done = self.attempt(*arguments, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def broken(self, fault, folder):
        """The same code, with the statements `fault` run at the start of each process."""
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(f"import rescind\n{fault}\n")
        return Code(self.root, (folder,))


TODAY = Code(ROOT)


@cache
def release(commit=RELEASES[1]):
    """Without git history the calling test is skipped, or in CI fails."""
    if not shutil.which("git"):
        lacking(f"git is needed to take the release {commit} from history")
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        lacking(f"the release {commit} is not in this checkout; run `git fetch --unshallow`")
    folder = tempfile.mkdtemp(prefix="rescind-release-")
    atexit.register(shutil.rmtree, folder)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    return Code(Path(folder))
