import pytest
from following import Scene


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
