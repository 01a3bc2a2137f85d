"""Prints pip constraints that hold each dependency to the lowest version allowed."""

import re
import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    for requirement in project["dependencies"]:
        print("==".join(re.findall(r"^([\w.-]+)(?:\[\w+\])?>=([\d.]+)", requirement)[0]))
