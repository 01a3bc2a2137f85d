import os
import time
from threading import Thread

from logtop.sources import background, pipe
from logtop.sources.pipe import PipeFeed, pipe_input


def test_a_pipe_that_pours_is_held_back_until_it_is_polled_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(background, "_MOST_WAITING", 1000)
    monkeypatch.setattr(pipe, "_MOST_AT_ONCE", 100_000)
    text, (outlet, inlet) = b"".join(b"line %d\n" % number for number in range(600_000)), os.pipe()

    def pour():
        with open(inlet, "wb") as file:
            file.write(text)

    (writer := Thread(target=pour)).start()
    feed, blocks = PipeFeed("pipe", [pipe_input("pipe", lambda: outlet)], "utf-8", lambda: None), []
    writer.join(0.3)
    assert writer.is_alive()
    while not feed.status().ended:
        blocks += feed.poll()
        time.sleep(0.001)
    assert b"".join(block.data for block in blocks) == text
    os.close(outlet)
