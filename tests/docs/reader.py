"""Follows one page as a reader would, in the working folder: `python reader.py PAGE`.

Python blocks run in one namespace, and a text block straight after one is what it must print. In a console block each
`$ ` line must succeed, and print the lines shown under it. Any other that starts with a comment which is a
file's name is saved.
"""

import contextlib
import io
import re
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)


def follow(page):
    text, namespace = page.read_text(), {"__name__": "page"}
    for block in BLOCK.finditer(text):
        language, source, shown = block.groups()
        if language == "python":
            code = compile("\n" * text.count("\n", 0, block.start(2)) + source, page, "exec")
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(code, namespace)  # noqa: S102
            assert shown in (None, printed.getvalue()), printed.getvalue()
        elif language == "console":
            for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", source, re.MULTILINE):
                done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
                output = done.stdout + done.stderr
                assert done.returncode == 0 and expected in output, f"$ {command}\n{output}"
        elif name := re.match(r"(?:#|--) ([\w-]+\.(?:toml|yml|pig|py))\n", source):
            Path(name[1]).write_text(source)


if __name__ == "__main__":
    follow(Path(sys.argv[1]))
