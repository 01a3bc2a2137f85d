"""Two servers write, rotate and tidy their logs at random, while every line counted is held against those written."""

import gzip
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from storing import NOON, RequestScene, StoreScene, WatchScene, request

COUNTS, SERVERS, CHOICES = st.sampled_from([1, 3, 400]), st.sampled_from([0, 0, 1]), st.integers(0, 99)
#: One says what it is, and the other is known only by how it repeats.
HEALTH_CHECKS = st.sampled_from(["/healthz", "/"])


class Server(RequestScene):
    """A log, and the process that writes to it."""

    def __init__(self, folder, written):
        folder.mkdir()
        super().__init__(folder)
        self.written, self.descriptor = written, None
        self.reopen()

    def reopen(self):
        self.close()
        self.descriptor = os.open(self.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def close(self):
        if self.descriptor is not None:
            os.close(self.descriptor)

    def finished_rotations(self):
        in_use = os.fstat(self.descriptor).st_ino
        return sorted(path for path in self.folder.glob("access.log.*[0-9]") if path.stat().st_ino != in_use)


def lines_of(*paths):
    return [line for path in paths for line in path.read_bytes().splitlines(keepends=True)]


def is_a_visitors(line):
    return not line.startswith(b"10.")


class Fleet(RuleBasedStateMachine):
    make_scene = WatchScene

    def __init__(self):
        super().__init__()
        self.scene = self.make_scene(Path(tempfile.mkdtemp()))
        self.servers = [Server(self.scene.folder / name, self.scene.written) for name in ("web1", "web2")]
        self.has_deleted, self.copies = False, 0

    @initialize(pattern=st.sampled_from(["*/access.log", "*/access.log*", "."]), checks=st.sampled_from([0, 60]))
    def start(self, pattern, checks):
        self.check_health("/", checks)
        self.scene.start(self.scene.folder / pattern)

    # What servers do

    @rule(server=SERVERS, count=COUNTS)
    def write(self, server, count):
        os.write(self.servers[server].descriptor, self.scene.lines(count))

    @rule(page=HEALTH_CHECKS)
    def check_health(self, page, count=12):
        for _ in range(count):
            line = request(page, "10.0.0.5", NOON + self.scene.written.total() // 5)
            for server in self.servers:
                self.scene.written[line] += 1
                os.write(server.descriptor, line + b"\n")

    @rule(server=SERVERS, cut=st.integers(1, 15))
    def write_half_a_line_and_be_read(self, server, cut):
        line = self.scene.lines(1)
        os.write(self.servers[server].descriptor, line[:cut])
        self.scene.poll(0.5)
        os.write(self.servers[server].descriptor, line[cut:])

    @rule(server=SERVERS)
    def reopen(self, server):
        self.servers[server].reopen()

    # What logrotate does

    @rule(server=SERVERS, reopens=st.booleans())
    def rotate(self, server, reopens):
        self.servers[server].rotate()
        if reopens:
            self.reopen(server)

    @rule(server=SERVERS, is_seen_between=st.booleans())
    def copytruncate(self, server, is_seen_between):
        self.servers[server].copy()
        if is_seen_between:
            self.scene.poll()
        os.truncate(self.servers[server].log, 0)

    @rule(server=SERVERS, choice=CHOICES, seen_at=st.sampled_from([None, 0, 0.5, 1]))
    def compress(self, server, choice, seen_at):
        if not (paths := self.servers[server].finished_rotations()):
            return
        path = paths[choice % len(paths)]
        packed, archive = gzip.compress(path.read_bytes()), Path(f"{path}.gz")
        if seen_at is not None:
            archive.write_bytes(packed[: int(len(packed) * seen_at)])
            self.scene.poll()
        archive.write_bytes(packed)
        path.unlink()

    # What people do

    def save_copy(self, server, name, lines, seen_at=None):
        """A file of nothing but health checks cannot be told from another server's, so none is made."""
        path = self.servers[server].folder / name
        for some in (lines[: int(len(lines) * seen_at)], lines) if seen_at is not None else (lines,):
            if any(map(is_a_visitors, some)):
                path.write_bytes(b"".join(some))
            if some is not lines:
                self.scene.poll()

    def new_name(self):
        self.copies += 1
        return f"kept{self.copies}x"

    def logs(self, server):
        return [*reversed(self.servers[server].finished_rotations()), self.servers[server].log]

    @rule(server=SERVERS, choice=CHOICES, is_backup=st.booleans(), seen_at=st.sampled_from([None, 0.5]))
    def cp(self, server, choice, is_backup, seen_at):
        paths = self.logs(server)
        self.save_copy(
            server, "access.log.bak" if is_backup else self.new_name(), lines_of(paths[choice % len(paths)]), seen_at
        )

    @rule(server=SERVERS, digit=st.integers(0, 9))
    def grep(self, server, digit):
        self.save_copy(
            server, "errors.txt", [line for line in lines_of(*self.logs(server)) if b"%d HTTP" % digit in line]
        )

    @rule(server=SERVERS, count=st.sampled_from([1, 10, 500]))
    def tail(self, server, count):
        self.save_copy(server, "access.log.old", lines_of(self.servers[server].log)[-count:])

    @rule(server=SERVERS, is_of_both=st.booleans())
    def cat(self, server, is_of_both):
        self.save_copy(server, self.new_name(), lines_of(*self.logs(server), *self.logs(1 - server) * is_of_both))

    @rule(server=SERVERS, choice=CHOICES, place=st.sampled_from([0, 0.5, 0.999]), is_in_place=st.booleans())
    def sed(self, server, choice, place, is_in_place):
        """Deletes a line that has been counted."""
        paths, seen = self.logs(server), self.scene.seen
        lines = lines_of(path := paths[choice % len(paths)])
        if len(counted := [line for line in lines if is_a_visitors(line) and seen[line.strip()]]) > 5:
            lines.remove(counted[int(len(counted) * place)])
            (draft := path if is_in_place else path.with_name(".sed")).write_bytes(b"".join(lines))
            draft.replace(path)
            self.has_deleted = True
            self.reopen(server)

    @rule(server=SERVERS, name=st.sampled_from([".tmp", "access.log.tmp"]), is_seen_between=st.booleans())
    def replace_with_a_longer_version(self, server, name, is_seen_between):
        self.scene.poll()
        self.reopen(server)
        log, lines = self.servers[server].log, lines_of(self.servers[server].log)
        log.with_name(name).write_bytes(b"".join(lines) + self.scene.lines(3))
        if is_seen_between and sum(map(is_a_visitors, lines)) > 2:
            self.scene.poll()
        log.with_name(name).replace(log)
        self.reopen(server)
        self.scene.poll()  # were it rotated unseen as well, the old one would seem to have survived

    @rule(server=SERVERS)
    def delete_and_recreate(self, server):
        self.scene.poll()  # what was never opened cannot be read once deleted
        self.write(server, 2)
        self.servers[server].log.unlink()
        self.has_deleted = True
        self.reopen(server)

    # What logtop does

    @rule(seconds=st.sampled_from([0.1, 6, 70]))
    def poll(self, seconds):
        self.scene.poll(seconds)

    @rule()
    def take_one_step(self):
        self.scene.step()

    @invariant()
    def nothing_counts_twice(self):
        assert self.scene.seen - self.scene.written == Counter()

    def is_expected(self, gap):
        """A deletion followed by an unseen rotation looks just like rotations that outran their copies."""
        return self.has_deleted and "may be lost" in gap

    def teardown(self):
        try:
            if self.scene.follower:
                self.scene.poll(6)
                self.scene.assert_exact()
                assert [gap for gap in self.scene.gaps if not self.is_expected(gap)] == []
        finally:
            for each in (*self.servers, *([self.scene] if self.scene.follower else [])):
                each.close()
            shutil.rmtree(self.scene.folder)


TestFleet = pytest.mark.thorough(Fleet.TestCase)
TestFleet.settings = settings(max_examples=int(os.environ.get("FOLLOW_EXAMPLES", "30")), stateful_step_count=25)


def test_a_few_fleets_count_each_line_once():
    run_state_machine_as_test(Fleet, settings=settings(max_examples=5, stateful_step_count=25))


class StoredFleet(Fleet):
    """The same with a store, whose writer also stops, and crashes at any step of a commit, a merge or a recovery."""

    make_scene = StoreScene

    @rule(server=SERVERS)
    def delete_and_recreate(self, server):
        super().delete_and_recreate(server)
        self.scene.poll()

    @rule()
    def stop(self):
        self.scene.close()

    @rule(steps=st.integers(0, 9), reads_all=st.booleans())
    def crash(self, steps, reads_all):
        self.scene.crash_after(steps, reads_all)

    @rule(server=SERVERS, count=st.integers(2, 9))
    def trickle(self, server, count):
        for _ in range(count):
            self.write(server, 2)
            self.scene.poll(0.1)


TestStoredFleet = pytest.mark.thorough(StoredFleet.TestCase)
TestStoredFleet.settings = settings(max_examples=int(os.environ.get("STORE_EXAMPLES", "60")), stateful_step_count=25)
