"""A profile as one HTML file, with no script and nothing to fetch. Its size does not grow with the log's.

Names come from the log, so each passes through `escape` where it is written.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from html import escape
from importlib import resources
from itertools import count, cycle, islice

from activedata.dataflow.profiling.activities import DRIVER, SECOND, Activity, Source, span
from activedata.dataflow.profiling.profiles import Profile, Share, windows

_COLOURS = "#4477c4 #e9a23b #3fa58b #9a6fc9 #5fb8dd #a3a948 #d98ab0 #8c6d54 #7d8797 #2f6f73 #d4c38a #6b4a8a".split()  # noqa: SIM905
_USUAL = dict(zip(("compute", DRIVER, "shuffle write", "deserialize", "fetch wait"), _COLOURS, strict=False))
"""These keep their colours, so that two reports can be compared."""
_LEFT, _WIDTH, _LANE, _CHART = 170, 960, 26, 120
_LANES, _ROWS, _WINDOWS = 32, 12, 60
_UNITS = (3600 * SECOND, "h"), (60 * SECOND, "min"), (SECOND, "s"), (1000, "ms"), (1, "µs")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def report(profile: Profile, source: Source) -> Iterator[str]:
    taken = {_USUAL.get(kind) for kind in profile.by_activity}
    spare = cycle([colour for colour in _COLOURS if colour not in taken])
    colours = {kind: _USUAL.get(kind) or next(spare) for kind in profile.by_activity}
    style = resources.files(__package__).joinpath("report.css").read_text()
    counts = "".join(f" · {name.replace('_', ' ')}: {number:,}" for name, number in source.counts.items() if number)
    yield (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Critical path of {escape(source.name)}</title>'
        f'<meta name="viewport" content="width=device-width"><meta http-equiv="Content-Security-Policy" '
        f'content="{_POLICY}"><style>{style}</style>'
        f"<p>{escape(source.name)} · {span(profile.end - profile.start)}{counts}</p>"
        f"<h1>{escape(profile.finding)}</h1><ul>"
    )
    yield from (f"<li>{escape(finding.text)}</li>" for finding in profile.findings[1:])
    yield "</ul>" + "".join(f"<p>{escape(warning)}</p>" for warning in source.warnings)
    if profile.findings:
        legend = "".join(
            f'<span class="key"><i style="background:{colour}"></i>{escape(kind)}</span>'
            for kind, colour in islice(colours.items(), 2 * _ROWS)
        )
        yield (
            "<section><h2>Timeline</h2><p>A red line marks the critical path, and is fainter where there are several. "
            f"A gap is waiting.</p><p>{legend}</p>"
        )
        yield from _timeline(profile, colours)
        yield "</section><section><h2>Critical participation, window by window</h2>"
        yield from _chart(profile, colours)
        yield "</section>"
    yield '<div class="tables">'
    for by, table in profile.tables.items():
        if table:
            yield from _table("worker pair" if by == "pair" else by, table)
    yield "</div></html>\n"


def _table(by: str, table: dict[str, Share]) -> Iterator[str]:
    yield f"<section><h2>By {by}</h2><table><tr><th>{by.capitalize()}<th><th>Critical path<th>Total time"
    for name, share in islice(table.items(), _ROWS):
        bars = "".join(f'<div class="bar" style="width:{part:.1%}"></div>' for part in share)
        yield f"<tr><td>{escape(name)}<td>{bars}<td>{share.critical:.1%}<td>{share.time:.1%}"
    yield "</table>" + (f"<p>and {len(table) - _ROWS:,} more</p>" if len(table) > _ROWS else "") + "</section>"


def _axis(profile: Profile, height: int, label: str) -> Iterator[str]:
    yield f'<svg viewBox="0 0 {_LEFT + _WIDTH} {height + 20}" role="img" aria-label="{label}">'
    length = profile.end - profile.start
    unit, name = next(pair for pair in _UNITS if length >= 4 * pair[0] or pair is _UNITS[-1])
    step = next(digit * 10**power for power in count() for digit in (1, 2, 5) if 8 * digit * 10**power * unit > length)
    for tick in range(0, length // unit + 1, step):
        x = _LEFT + _WIDTH * tick * unit // length
        anchor = "end" if x > _LEFT + _WIDTH - 30 else "middle"
        yield f'<line x1="{x}" x2="{x}" y2="{height}"/><text x="{x}" y="{height + 15}" text-anchor="{anchor}">'
        yield f"{tick:,} {name}</text>"


def _timeline(profile: Profile, colours: dict[str, str]) -> Iterator[str]:
    workers = sorted(islice(profile.by_worker, _LANES), key=lambda name: (len(name), name))
    lanes: defaultdict[str, list[tuple[Activity, float]]] = defaultdict(list)
    for each, share in zip(profile.graph.activities, profile.graph.shares, strict=True):
        # A task's messages are drawn with the task, where they overlap nothing.
        is_delivery = each.task is not None and each.kind == "launch"
        lanes[each.to if is_delivery else each.worker].append((each, share))
    scale = _WIDTH / (profile.end - profile.start)
    yield from _axis(profile, len(workers) * _LANE, "Timeline")
    for row, worker in enumerate(workers):
        y, drawn = row * _LANE, 0
        yield f'<text y="{y + 14}">{escape(worker[:26])}<title>{escape(worker)}</title></text>'
        for each, share in lanes[worker]:
            left = max(drawn, round((each.start - profile.start) * scale))
            if (right := round((each.end - profile.start) * scale)) <= left:
                continue  # each column of a lane is drawn once
            drawn, length = right, each.end - each.start
            about = [each.kind, each.stage and f"stage {each.stage}", each.task and each.task.name, each.note]
            title = escape(", ".join([*(part for part in about if part), span(length), f"{share:.1%} critical"]))
            box = f'x="{_LEFT + left}" width="{right - left}"'
            yield f'<rect {box} y="{y + 2}" height="15" fill="{colours[each.kind]}"><title>{title}</title></rect>'
            if share:
                paths = share * (profile.end - profile.start) / length
                yield f'<rect class="critical" {box} y="{y + 18}" height="4" opacity="{max(paths, 0.15):.2f}"/>'
    yield "</svg>"
    if len(profile.by_worker) > _LANES:
        yield f"<p>These are the {_LANES} most critical of {len(profile.by_worker):,} workers.</p>"


def _chart(profile: Profile, colours: dict[str, str]) -> Iterator[str]:
    length = profile.end - profile.start
    yield from _axis(profile, _CHART, "Critical participation by window")
    yield f'<text x="{_LEFT - 40}" y="10">100%</text><text x="{_LEFT - 26}" y="{_CHART}">0%</text>'
    for window in windows(profile, max(-(-length // _WINDOWS), 1000) / 1e6):
        x, y = _LEFT + (window.start - profile.start) * _WIDTH / length, float(_CHART)
        width = max((window.end - window.start) * _WIDTH / length - 1, 0)
        yield f"<g><title>{escape(window.finding)}</title>"
        for kind, colour in colours.items():
            if kind in window.by_activity and (height := window.by_activity[kind].critical * _CHART) >= 0.1:
                y -= height
                yield f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'
        yield "</g>"
    yield "</svg>"
