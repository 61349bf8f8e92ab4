"""Apache's own jars, fetched once through Maven, and a Java that can run them."""

import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from rescind_schema.errors import Unavailable

#: Kafka needs 17, and Cassandra needs the security manager that 24 removed.
_JAVA_VERSIONS = range(17, 24)
#: These servers live for minutes on a shared machine, so they should start fast and stay small.
LIGHT_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true")

_POM = """<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>server</artifactId><version>1</version>
  <dependencies>{}</dependencies>
</project>"""
_DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)


def missing() -> str | None:
    """Why the servers cannot be run from jars here, if they cannot."""
    if _find_java() is None:
        return "no Java from 17 to 23 is in JAVA_HOME, on PATH or in /usr/lib/jvm"
    return None if shutil.which("mvn") else "Maven (mvn) is not on PATH"


def java() -> str:
    if (found := _find_java()) is None:
        raise Unavailable(f"{missing()}; on Debian, install openjdk-17-jre-headless")
    return found


def fetch(*artifacts: str) -> Path:
    """The folder that holds these `group:name:version` artifacts and all that they need."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rescind" / "jars"
    folder = home / "-".join(artifacts[0].split(":")[1:])
    if folder.is_dir():
        return folder
    if reason := missing():
        raise Unavailable(f"{reason}; on Debian, install openjdk-17-jre-headless and maven")
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home) as work:
        dependencies = "".join(_DEPENDENCY.format(*each.split(":")) for each in artifacts)
        Path(work, "pom.xml").write_text(_POM.format(dependencies))
        command = ["mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies"]
        command += ["-DincludeScope=runtime", "-DoutputDirectory=lib"]
        done = subprocess.run(command, cwd=work, capture_output=True, text=True, check=False)
        if done.returncode:
            raise Unavailable(f"Maven could not fetch {artifacts[0]}:\n{done.stdout[-2000:]}")
        try:
            Path(work, "lib").rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another process was quicker.
                raise
    return folder


@cache
def _find_java() -> str | None:
    home = os.environ.get("JAVA_HOME")
    installed = sorted(Path("/usr/lib/jvm").glob("*/bin/java"))
    for candidate in (home and Path(home, "bin", "java"), "java", *installed):
        if candidate and (path := shutil.which(candidate)):
            said = subprocess.run([path, "-version"], capture_output=True, text=True, check=False)
            version = re.search(r'version "(\d+)', said.stderr)
            if version and int(version[1]) in _JAVA_VERSIONS:
                return path
    return None
