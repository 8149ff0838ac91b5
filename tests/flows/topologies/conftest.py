"""A working folder in which topologies are written and run."""

import textwrap
from pathlib import Path

import pytest

from activedata import flows

IMPORTS = """\
from typing import *; from pathlib import Path
from activedata.flows import Rows, ReturnEntry, ReturnType, block
"""


class Desk:
    def __init__(self, ad):
        self.ad = ad

    def file(self, name, text):
        Path(name).write_text(textwrap.dedent(text).lstrip("\n"))
        return name

    def topology(self, blocks, module=None, header=""):
        """Its first block is on line 4, if the header is not added to."""
        if module is not None:
            self.file("own.py", IMPORTS + textwrap.dedent(module))
        head = f"name: job\nmodules: [{'own.py' * (module is not None)}]\n{header}---\n"
        return self.file("job.yml", head + textwrap.dedent(blocks).lstrip("\n"))

    def run(self, file, params=None, **options):
        printed = []
        self.report = flows.run(self.ad, flows.load(file, params), show=printed.append, **options)
        return printed

    def chain(self, lines, *blocks, module=None, **options):
        """What is printed when the lines go through the blocks, each a kind and its arguments.

        A `print` follows, unless the last is None.
        """
        Path("in.txt").write_text("".join(f"{line}\n" for line in lines))
        entries = ["- {block: readfile, name: b0, args: {filename: in.txt}}"]
        for index, each in enumerate(blocks[:-1] if blocks[-1] is None else [*blocks, "print"], 1):
            kind, _, args = each.partition(" ")
            entries.append(f"- {{block: {kind}, name: b{index}, args: {{{args}}}, inputs: {{data: b{index - 1}}}}}")
        return self.run(self.topology("\n".join(entries), module), **options)

    def problems(self, file, params=None):
        with pytest.raises(flows.InvalidFlow) as caught:
            flows.load(file, params)
        return [str(each) for each in caught.value.problems]


@pytest.fixture
def desk(ad):
    return Desk(ad)
