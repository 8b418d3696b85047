"""Run the examples of these pages, and write what they print into their `output` blocks.

python docs/refresh.py README.md docs/tutorial.md docs/reliability.md

Pages run in the order given and share their names, so put a page after the one that it continues.
"""

import io
import re
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

EXAMPLE = re.compile(r"(```python\n(.*?)```)(\n\n```output\n.*?```)?", re.DOTALL)
names = {"__name__": "__main__"}


def with_output(example):
    block, source, shown = example.groups()
    with redirect_stdout(io.StringIO()) as printed:
        exec(source, names)
    lines = "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())
    return f"{block}\n\n```output\n{lines}```" if shown else block


if __name__ == "__main__":
    pages = [Path(name).resolve() for name in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for page in pages:
            page.write_text(EXAMPLE.sub(with_output, page.read_text("utf-8")), "utf-8")
