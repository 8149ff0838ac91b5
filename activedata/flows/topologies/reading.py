"""A topology's file as a flow."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

import attrs

from activedata.errors import quote, suggest
from activedata.flows.flow import Block, Flow, InvalidFlow, Problem, Show
from activedata.flows.modules import Modules
from activedata.flows.topologies.building import Builder, Built, port_of
from activedata.flows.topologies.catalogue import Catalogue, hooks
from activedata.flows.topologies.definitions import Definition
from activedata.flows.topologies.expansion import Graph, Step
from activedata.flows.topologies.outline import outline
from activedata.flows.topologies.wiring import briefly


def read(path: str, params: Mapping[str, str]) -> Flow:
    """Imports the modules that it lists, and runs no block. Raises `InvalidFlow`, with every problem found."""
    problems: list[Problem] = []
    graph, modules = Graph(path, params, problems), Modules(os.path.dirname(path))
    catalogues = {each.file: Catalogue(each, modules, problems) for each in graph.outlines.values()}
    built: dict[Step, Built] = {}
    feeders = [link.step for step in graph.steps for link in step.links.values() if link]
    forks = len(set(feeders)) < len(feeders)
    for step in graph.steps:
        built[step] = Builder(step, catalogues[step.entry.site.file], built, problems, forks).build()
    for link in (each for links in graph.exports.values() for each in links):
        port_of(link, built, problems)
    found = hooks(catalogues.values())
    if problems := problems or list(_unknown_parameters(graph)):  # a broken block may not have asked for its own
        raise InvalidFlow(sorted(problems, key=lambda each: (each.file != path, each.file, each.line)))
    main, blocks = graph.main, _printing({step: each.block for step, each in built.items() if each.block})
    return Flow(main.name, path, blocks, main.description, graph.top.params.values, tuple(modules.own), found)


def own_blocks(path: str) -> dict[str, dict[str, Definition]]:
    """Those of each module that the file lists, whether or not the rest of it is sound. Raises `InvalidFlow`."""
    problems: list[Problem] = []
    catalogue = Catalogue(outline(path, []), Modules(os.path.dirname(path)), problems)
    if problems:
        raise InvalidFlow(problems)
    return catalogue.blocks


def _printing(blocks: Mapping[Step, Block]) -> tuple[Block, ...]:
    """A last block prints its result, after its name if anything else prints."""
    taken = {each for block in blocks.values() for each in block.inputs}
    last = {block for step, block in blocks.items() if step.is_last and block.outputs and block not in taken}
    is_alone = len(last) == 1 and not any(isinstance(block.effect, Show) for block in blocks.values())
    shows = {block: briefly(block.outputs, None if is_alone else block.name) for block in last}
    return tuple(attrs.evolve(block, effect=shows[block]) if block in last else block for block in blocks.values())


def _unknown_parameters(graph: Graph) -> Iterator[Problem]:
    for scope in [graph.top, *(step.inner for step in graph.exports if step.inner)]:
        topology, params = scope.topology, scope.params
        for name in (each for each in params.given if each not in params.known):
            message = f"{topology.name} has no parameter {quote(name)}.{suggest(name, params.known)}"
            if scope.user is None:
                yield Problem(topology.file, topology.line, message)
            else:
                yield Problem(scope.user.entry.site.file, scope.user.entry.args[name].line, message)
