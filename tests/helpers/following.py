"""A log on disk with a follower on it, and a clock that the test moves."""

import gzip
import os
import shutil
from collections import Counter

from logtop.client.notices import Topic, about
from logtop.sources.follow.follower import Follower


class Scene:
    def __init__(self, folder):
        self.folder, self.log = folder, folder / "access.log"
        self.now, self.follower = 0.0, None
        self.written, self.seen = Counter(), Counter()

    def line(self, number):
        return f"request é {number:06}".encode()

    def lines(self, count):
        first = self.written.total()
        lines = list(map(self.line, range(first, first + count)))
        self.written.update(lines)
        return b"".join(line + b"\n" for line in lines)

    def write(self, count, path=None):
        self.append(self.lines(count), path)

    def append(self, data, path=None):
        with open(path or self.log, "ab") as file:
            file.write(data)

    def older(self, suffix):
        return self.folder / f"access.log{suffix}"

    def shift(self):
        for number in range(30, 0, -1):
            for ending in ("", ".gz"):
                if (path := self.older(f".{number}{ending}")).exists():
                    path.rename(self.older(f".{number + 1}{ending}"))

    def rotate(self):
        self.shift()
        self.log.rename(self.older(".1"))
        self.log.touch()

    def copy(self):
        self.shift()
        shutil.copy(self.log, self.older(".1"))

    def copytruncate(self):
        self.copy()
        os.truncate(self.log, 0)

    def compress(self, suffix):
        self.older(f"{suffix}.gz").write_bytes(gzip.compress(self.older(suffix).read_bytes()))
        self.older(suffix).unlink()

    def start(self, *paths, **options):
        self.follower = Follower([str(path) for path in paths or [self.log]], now=lambda: self.now, **options)
        self.poll()

    def close(self):
        self.follower.close()

    def step(self):
        self.seen.update(line for block in self.follower.poll() for line in block.data.replace(b"\0", b"").splitlines())

    def poll(self, seconds=1.0):
        """Lets time pass, and reads all there is."""
        self.now += seconds
        for _ in range(2):
            self.step()
            while self.follower.status().backlog:
                self.step()

    @property
    def gaps(self):
        return [notice.text for notice in self.told(Topic.GAP)]

    def told(self, topic=Topic.WARNING):
        return about(self.follower.status().notices, topic)

    def assert_exact(self):
        self.poll()
        self.poll()
        doubled, lost = self.seen - self.written, self.written - self.seen
        assert not doubled and not lost, f"doubled: {[*doubled][:5]}; lost: {[*lost][:5]}"
