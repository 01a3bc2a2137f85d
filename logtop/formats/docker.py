"""Docker's json-file driver, which wraps each line of a container's output in an object."""

from dataclasses import dataclass

from logtop.formats.base import Format, Records, Wants
from logtop.formats.text import joined, lines_of

DOCKER_LINE = b'{"log":"'


def unwrapped(text: bytes) -> bytes:
    """Line for line; one that is not Docker's stays as it is."""
    lines = lines_of(text)
    inner = lines.str.json_path_match("$.log").str.strip_chars_end("\r\n").str.replace_all(r"[\r\n\x00]", " ")
    return joined(inner.fill_null(lines))


@dataclass(frozen=True, kw_only=True)
class InDocker(Format):
    inner: Format

    @classmethod
    def around(cls, inner: Format) -> "InDocker":
        return cls(inner=inner, name=inner.name, main=inner.main, provides=inner.provides, is_utc=inner.is_utc)

    def split(self, text: bytes, wants: Wants) -> Records:
        return self.inner.split(unwrapped(text), wants)

    def why_rejected(self, line: str) -> str:
        return self.inner.why_rejected(unwrapped(f"{line}\n".encode()).decode()[:-1])
