"""Storm's jars and the tests' own classes, each made once in build/storm."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build" / "storm"


def missing():
    """Why Storm cannot run here, if it cannot."""
    absent = [program for program in ("java", "javac", "mvn") if not shutil.which(program)]
    return absent and f"Storm needs {' and '.join(absent)}: run scripts/install-servers"


def libraries():
    """The class path of Storm itself."""
    pom = HERE / "pom.xml"

    def fetch(folder):
        goal = "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies"
        _run("mvn", "--batch-mode", "--quiet", "--file", pom, goal, f"-DoutputDirectory={folder}", cwd=BUILD)

    return str(_once("lib", [pom], fetch) / "*")


def classpath():
    """Storm, the classes in tests/storm/java, and the task hook's jar, built as a user would build it."""
    from activedata.adapters.storm import hook

    storm, sources = libraries(), sorted((HERE / "java").glob("*.java"))
    classes = _once("classes", sources, lambda to: _run("javac", "-proc:none", "-cp", storm, "-d", to, *sources))
    built = _once("hook", hook.SOURCES, lambda to: hook.build_hook(to / "hook.jar", storm))
    return os.pathsep.join([str(classes), str(built / "hook.jar"), storm])


def _once(name, inputs, make):
    """A folder named for the content of its inputs, which appears whole, however many processes ask at once."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()[:12]
    folder = BUILD / f"{name}-{digest}"
    BUILD.mkdir(parents=True, exist_ok=True)
    with (BUILD / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = BUILD / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            make(partial)
            partial.rename(folder)
    return folder


def _run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{(done.stdout + done.stderr)[-3000:]}")
