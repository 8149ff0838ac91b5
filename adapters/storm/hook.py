"""Builds the jar of the task hook, from the Java source that ships beside this file."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

from activedata import InvalidInput
from activedata.errors import quote

HOOK = "activedata.storm.Hook"
"""The class to name in `topology.auto.task.hooks`."""
SOURCES = tuple(sorted(Path(__file__).with_name("java").glob("*.java")))
_OLDEST_JAVA = "11"


def build_hook(jar: str | os.PathLike[str], classpath: str | None = None) -> Path:
    """Compiles the hook for Java 11 and later, and writes or replaces the jar in one step.

    `classpath` is where Storm's jars are, as `javac` takes it. By default it is `lib-worker` in `STORM_HOME`,
    or of the `storm` on the path. Raises `InvalidInput` if there is no JDK or no Storm, or the jar cannot be written.
    """
    target = Path(jar)
    command = [_javac(), "--release", _OLDEST_JAVA, "-proc:none", "-cp", classpath or _installed_storm()]
    try:
        # Beside the target, so that the last step is a rename: a worker may be loading classes from the old jar.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".activedata-") as scratch:
            folder = Path(scratch).absolute()
            done = subprocess.run([*command, "-d", folder, *SOURCES], capture_output=True, text=True, errors="replace")
            if done.returncode:
                first = "\n".join(done.stderr.splitlines()[:3])
                raise InvalidInput(
                    "The hook did not compile. The class path must have storm-client 2.x and the jars that it depends "
                    f"on, as '/opt/storm/lib-worker/*' does. javac said:\n{first}"
                )
            with zipfile.ZipFile(folder / "jar", "w") as archive:
                for path in sorted(folder.rglob("*.class")):
                    # An entry made this way has a fixed date, so the same source gives the same bytes.
                    archive.writestr(zipfile.ZipInfo(path.relative_to(folder).as_posix()), path.read_bytes())
            (folder / "jar").replace(target)
    except OSError as error:
        raise InvalidInput(f"{quote(str(target))} cannot be written: {error.strerror}.") from None
    return target


def _javac() -> str:
    home = os.environ.get("JAVA_HOME")
    if found := (home and shutil.which("javac", path=os.path.join(home, "bin"))) or shutil.which("javac"):
        return found
    raise InvalidInput(f"Building the hook takes javac. Install a JDK, {_OLDEST_JAVA} or later, or set JAVA_HOME.")


def _installed_storm() -> str:
    program = shutil.which("storm")
    for home in (os.environ.get("STORM_HOME"), program and Path(program).resolve().parent.parent):
        if home and any(Path(home, "lib-worker").glob("storm-client-*.jar")):
            return str(Path(home, "lib-worker", "*"))
    raise InvalidInput("Storm's jars were not found. Give their class path, or set STORM_HOME.")
