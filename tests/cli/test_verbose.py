"""--verbose says on stderr what logtop does, and changes nothing else."""

import re

from support import append, command, hit, stamp, wait_until


def test_the_report_is_the_same(save):
    path = save(hit())
    quiet, verbose = command("batch", path), command("batch", path, "--verbose")
    assert (verbose.stdout, quiet.stderr, command("batch", path).stderr) == (quiet.stdout, "", "")
    assert re.fullmatch(rf"logtop: [\d:.]+ reading {path} as combined, from byte 0\n", verbose.stderr)


def test_a_store_says_where_it_resumes(save, tmp_path):
    arguments = ("batch", path := save(hit("/a")), "--store", tmp_path / "store", "--verbose")
    assert f"{path} is new, and is followed" in command(*arguments).stderr
    append(path, hit("/b"))
    told = command(*arguments).stderr
    assert f"{path} matches a checkpoint at byte {len(hit('/a'))}" in told and "1 request that the store lacked" in told


def test_names_are_harmless_and_can_be_masked(save, tmp_path):
    path = save(hit(), "a\x1b[2J.log")
    assert "a\\x1b[2J.log" in command("batch", path, "--verbose").stderr
    assert str(tmp_path) not in command("batch", path, "--verbose", "--anonymize").stderr


def test_a_service_tells_of_rotations_and_events_but_no_url(save, serve, hook):
    path = save(hit(time=stamp(None)))
    served = serve(path, "--alert", "pv>0 over 5m", "--notify", hook.url, "--verbose").reaches(1)
    path.rename(f"{path}.1")
    assert wait_until(lambda: "has been rotated" in served.told and "--notify: an event was sent" in served.told)
    assert hook.url not in served.told and served.stop() == 0
