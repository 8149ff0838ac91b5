"""What a flow reads, as far as that can be told before it runs."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from activedata import ActiveDataError, InvalidInput, Refused
from activedata.dataflow.texts import Text
from activedata.errors import quote
from activedata.flows.flow import Block, Flow
from activedata.flows.places import Place, places, reads


def check(flow: Flow) -> None:
    """Raises `InvalidInput` if an input that it needs and does not make itself is missing."""
    needed = set(flow.upstream(*(block for block in flow.blocks if block.is_target)))
    for block, text, made in texts(flow):
        if block in needed and not made:
            try:
                text.files()
            except InvalidInput as error:
                raise InvalidInput(f"{block.site.file}:{block.site.line}: {error}") from None


def clashes(flow: Flow) -> Iterator[tuple[Block, ActiveDataError]]:
    """`Refused` for an output that would replace or join an earlier input, and `InvalidInput` if two outputs meet."""
    read = set(files(flow) if any(map(places, flow.blocks)) else ())
    earlier, written = list[tuple[Block, Text]](), list[Place]()
    for block in flow.blocks:
        earlier += [(block, text) for text in flow.texts(block)]
        for own in places(block):
            name = quote(own.given)
            takers = (f"{quote(text.path)} at {each.site}" for each, text in earlier if reads(text, own))
            if any(own.takes(each) or each.takes(own) for each in written):
                yield block, InvalidInput(f"The flow writes {name} twice, or inside another of its outputs.")
            elif taker := next(takers, None):
                yield block, Refused(f"The flow reads {taker}, so it cannot write {name}. Choose another place.")
            elif any(map(own.holds, read)):
                yield block, Refused(f"The flow reads {name}, so it cannot write there. Choose another place.")
            written.append(own)


def files(flow: Flow) -> Iterator[str]:
    """The real paths of its description, its modules, and the data that it names, used or not, and does not make."""
    code = [flow.file, *(block.site.file for block in flow.blocks), *(each.__file__ for each in flow.modules)]
    yield from map(os.path.realpath, filter(None, dict.fromkeys(code)))
    for _, text, made in texts(flow):
        with contextlib.suppress(InvalidInput):
            yield from (file for file in text.files() if not any(each.holds(file) for each in made))


def texts(flow: Flow) -> Iterator[tuple[Block, Text, dict[Place, Block]]]:
    """Each input with its block, and with the outputs of earlier blocks that it takes in."""
    written: dict[Place, Block] = {}
    for block in flow.blocks:
        for text in flow.texts(block):
            yield block, text, {place: writer for place, writer in written.items() if reads(text, place)}
        written |= dict.fromkeys(places(block), block)
