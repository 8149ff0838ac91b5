"""Real Apache Storm for tests: one LocalCluster JVM, on loopback, that runs many topologies.

    from tests.storm import storm  # noqa: F401 (the fixture)

    def test_words(storm, tmp_path):
        words = {
            "lines": {"python": "tests.words:Lines", "outputs": ["line"], "conf": {"path": tmp_path / "in.txt"}},
            "split": {"java": "tests.Split", "inputs": {"lines": "shuffle"}, "outputs": ["word"], "par": 2},
            "count": {"python": Count, "inputs": {"split": ["word"], ("lines", "control"): "all"}, "tick": 1},
        }
        with storm.submit(words, {"topology.max.spout.pending": 100}, name="words", workers=2) as topology:
            topology.wait_until((tmp_path / "counts.json").exists)

Outside pytest, `with Cluster(folder) as storm:` gives the same. `submit` also takes a streamparse `Topology` class.
A component is a bolt if it has inputs, and else a spout:

    python    "module:Class" or the class, run by this interpreter. It can import from the root of the project.
    java      The name of an ISpout or IBolt. `args` go to its constructor, as String, Long, Boolean or Double.
    inputs    {component or (component, stream): grouping}. A grouping is a list of fields, or "shuffle",
              "local_or_shuffle", "direct", "all" or "global".
    outputs   The fields of the default stream, or {stream: fields}. Needed for JVM components too.
    direct    The names of the streams that are direct.
    par       The number of executors.
    conf      Settings for this component. Here and in the topology's, paths become text.
    tick      Seconds between tick tuples.

`submit` returns a `Running`, with `wait_until`, `started`, `kill`, `crash`, `deactivate` and `activate`. Leaving its
block kills it without waiting; call `kill()` to wait for that.
Failures show the end of `storm.log`, and TEST_STORM_LOG=info puts
more there, such as what Python components log.

The JVM takes some seconds to start and each topology two more, so submit several at once where that is possible. There
are 12 slots for workers. Components run in a folder of Storm's, so give them absolute paths. In local mode all workers
share the JVM, and a shell component that dies halts it with all its topologies: the next `submit` starts a new one.
A killed topology's shell components get SIGTERM. A spout may miss a `deactivate` that `activate` follows at once.
"""

import pytest

from tests.storm import jars
from tests.storm.cluster import Cluster, Running
from tests.support import lacking

__all__ = ["Cluster", "Running", "require_storm", "storm"]

_shared = pytest.StashKey()


def require_storm():
    if reason := jars.missing():
        lacking(reason)


@pytest.fixture(scope="session")
def storm(request, tmp_path_factory):
    """The test run's cluster. Each module that imports this fixture gets a copy of it, and they share one JVM."""
    require_storm()
    if _shared in request.config.stash:
        yield request.config.stash[_shared]
        return
    with Cluster(tmp_path_factory.mktemp("storm")) as cluster:
        request.config.stash[_shared] = cluster
        yield cluster
