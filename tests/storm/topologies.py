"""Topologies described as plain data, as the Thrift structures that Nimbus takes."""

import json
import sys

from streamparse.thrift import storm_thrift as thrift
from thriftpy2.utils import serialize

_NOTHING = thrift.NullStruct()
_GROUPINGS = {
    "shuffle": thrift.Grouping(shuffle=_NOTHING),
    "local_or_shuffle": thrift.Grouping(local_or_shuffle=_NOTHING),
    "direct": thrift.Grouping(direct=_NOTHING),
    "all": thrift.Grouping(all=_NOTHING),
    "global": thrift.Grouping(fields=[]),
}
_ARGUMENTS = {str: "string_arg", int: "long_arg", bool: "bool_arg", float: "double_arg"}


def encoded(topology, folder):
    """The bytes of a description, or of a streamparse `Topology`. Launchers of Python components go in the folder."""
    if not isinstance(topology, dict):
        return serialize(topology.thrift_topology)
    spouts, bolts = {}, {}
    for name, description in topology.items():
        code, common = _component(folder, **description)
        if common.inputs:
            bolts[name] = thrift.Bolt(bolt_object=code, common=common)
        else:
            spouts[name] = thrift.SpoutSpec(spout_object=code, common=common)
    return serialize(thrift.StormTopology(spouts=spouts, bolts=bolts, state_spouts={}))


def _component(folder, *, python=None, java=None, args=(), inputs=(), outputs=(), direct=(), par=1, conf=(), tick=None):
    streams = outputs if isinstance(outputs, dict) else {"default": outputs} if outputs else {}
    ticks = {"topology.tick.tuple.freq.secs": tick} if tick else {}
    common = thrift.ComponentCommon(
        inputs={_stream(source): _grouping(grouping) for source, grouping in dict(inputs).items()},
        streams={
            name: thrift.StreamInfo(output_fields=list(fields), direct=name in direct)
            for name, fields in streams.items()
        },
        parallelism_hint=par,
        json_conf=json.dumps({**dict(conf), **ticks}, default=str),
    )
    return _shell(folder, python) if python else _java(java, args), common


def _stream(source):
    component, stream = (source, "default") if isinstance(source, str) else source
    return thrift.GlobalStreamId(componentId=component, streamId=stream)


def _grouping(grouping):
    return _GROUPINGS[grouping] if isinstance(grouping, str) else thrift.Grouping(fields=list(grouping))


def _shell(folder, target):
    # Storm gives a shell component's program exactly one argument, so there is no room for `-c` or `-m`.
    module, name = target.split(":") if isinstance(target, str) else (target.__module__, target.__name__)
    launcher = folder / f"run-{module}.{name}.py"
    if not launcher.exists():
        launcher.write_text(f"from {module} import {name}\n\n{name}().run()\n")
    return thrift.ComponentObject(shell=thrift.ShellComponent(execution_command=sys.executable, script=str(launcher)))


def _java(name, args):
    values = [each if type(each) in _ARGUMENTS else str(each) for each in args]
    arguments = [thrift.JavaObjectArg(**{_ARGUMENTS[type(each)]: each}) for each in values]
    return thrift.ComponentObject(java_object=thrift.JavaObject(full_class_name=name, args_list=arguments))
