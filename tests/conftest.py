import gc
import os
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pytest
from fleet import Bucket, Sshd
from following import Scene
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from serving import Hook, Served, Watched
from web_servers import Server

from logtop.cores import limit_library_threads, usable_cores

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis would also draw on constants in whichever of our modules earlier tests have imported, seed or no seed.
providers.is_local_module_file = lambda path: False
os.environ["TZ"] = "UTC"
time.tzset()
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of hundreds of commands compiles logtop anew
limit_library_threads()  # in time for xdist's workers
gc.set_threshold(50_000)


def pytest_configure():
    """Compiles the kernels once, and not in every worker or within some test's patience."""
    from logtop.native import library

    library.load()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait for a server or a timer."""
    return usable_cores() + 2


@pytest.hookimpl(tryfirst=True)  # before -m deselects
def pytest_collection_modifyitems(items):
    """Of a test marked `quick_cases(count)`, moves all but that many cases to the thorough suite.

    Those that stay are spread evenly from the last to the first, so that every parameter varies among them.
    """
    grids = defaultdict(list)
    for item in items:
        if mark := item.get_closest_marker("quick_cases"):
            grids[item.parent, item.originalname, mark.args[0]].append(item)
    for (*_, count), cases in grids.items():
        quick = {step * (len(cases) - 1) // max(1, count - 1) for step in range(count)}
        for place, case in enumerate(reversed(cases)):
            if place not in quick:
                case.add_marker(pytest.mark.thorough)


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """Keeps the settings and databases of whoever runs the tests out of them."""
    home = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(("LOGTOP_", "AWS_")) or name == "NO_COLOR"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setattr("logtop.enrich.geo._SYSTEM_FOLDERS", ())
    monkeypatch.setattr("logtop.formats.servers._USUAL_FILES", ())
    return home


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Hook() as server:
        yield server
        server.shutdown()


@pytest.fixture
def serve():
    started = []
    yield lambda *arguments, **more: started.append(Served(*arguments, **more)) or started[-1]
    for each in started:
        each.process.kill()
        each.process.wait()


@pytest.fixture
def watch():
    started = []
    yield lambda *arguments, **more: started.append(Watched(*arguments, **more)) or started[-1]
    for each in started:
        each.process.kill()
        each.process.wait()


@pytest.fixture
def sshd(tmp_path_factory, monkeypatch):
    with closing(Sshd(tmp_path_factory.mktemp("ssh"))) as started:
        monkeypatch.setenv("PATH", f"{started.folder}:{os.environ['PATH']}")
        yield started


@pytest.fixture
def bucket(monkeypatch, own_home):
    with closing(Bucket(own_home)) as started:
        for name, value in started.environment.items():
            monkeypatch.setenv(name, value)
        yield started


@pytest.fixture
def server():
    # Workers give up root, and must still reach the log to open it again.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        server = Server(Path(folder))
        yield server
        if server.process:
            server.process.terminate()
            server.process.wait()


@pytest.fixture
def save(tmp_path):
    def write(content, name="access.log"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def scene(tmp_path):
    (tmp_path / "logs").mkdir()
    scene = Scene(tmp_path / "logs")
    yield scene
    if scene.follower:
        scene.follower.close()


@pytest.fixture
def started(scene):
    scene.write(300)
    scene.start()
    return scene
