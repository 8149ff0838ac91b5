"""An example as HTML, alone or in a notebook. Records and names are the user's text, so all go through `_text`."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape

from activedata.dataflow.illustrating.illustration import (
    LEGEND,
    PLAIN_SAMPLE,
    SHOWN_ROWS,
    Illustration,
    Table,
)
from activedata.net.drawing.lettering import visible

OPENING = '<!doctype html><html lang="en"><meta charset="utf-8"><title>Example of '
"""Every page starts so."""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_PAGE = ":root { color-scheme: light dark; } body { max-width: 1180px; margin: 0 auto; padding: 24px; }"
# Every rule is under one class, and every colour is see-through, so that it suits any notebook and changes none.
_STYLE = """
.ad-example { font: 14px/1.5 system-ui, sans-serif; overflow-wrap: anywhere;
  & h1 { font-size: 22px; margin: 0 0 8px; }
  & h2 { font-size: 15px; margin: 0; }
  & p { margin: 6px 0; }
  & small, & th { opacity: .75; font-size: 13px; font-weight: normal; }
  & code, & section td { font: 13px/1.5 ui-monospace, monospace; white-space: pre-wrap; }
  & section { border: 1px solid #8884; border-radius: 8px; padding: 10px 14px; margin-top: 12px; overflow-x: auto; }
  & table { border-collapse: collapse; margin: 6px 0; table-layout: auto; overflow-wrap: break-word; }
  & table :is(td, th) { padding: 2px 14px 2px 6px; text-align: left; border-bottom: 1px solid #8883; max-width: 70ch; }
  & table tr.synthetic, & mark { background: #e9a23b38; color: inherit; }
  & .case { display: inline-block; margin-right: 6px; padding: 0 9px; border-radius: 10px; background: #3fa58b30; }
  & .case.lacking { background: #e5484d30; }
  & .remark { border-left: 3px solid #e5484d; padding-left: 10px; }
}"""


def page(illustration: Illustration) -> str:
    return (
        f"{OPENING}{_text(illustration.name)}</title>"
        f'<meta name="viewport" content="width=device-width"><meta http-equiv="Content-Security-Policy" '
        f'content="{_POLICY}"><style>{_PAGE}</style>{"".join(fragment(illustration))}</html>\n'
    )


def fragment(illustration: Illustration) -> Iterator[str]:
    # The two classes keep Jupyter from reading dollar signs as mathematics.
    yield f'<style>{_STYLE}</style><div class="ad-example tex2jax_ignore mathjax_ignore">'
    yield f"<h1>Example of {_text(illustration.name)}</h1>"
    yield "<table><tr><td>" + "".join(f"<th>{name.capitalize()}" for name in illustration.measures.labelled())
    plain = f"Plain sample of {PLAIN_SAMPLE} from each source"
    for title, measures in (("This example", illustration.measures), (plain, illustration.sampling)):
        yield f'<tr><th scope="row">{title}' + "".join(f"<td>{value:.2f}" for value in measures)
    yield "</table>"
    yield from (f'<p class="remark">{_text(remark)}</p>' for remark in illustration.remarks)
    if illustration.has_synthetic:
        yield f"<p><mark>* {LEGEND}</mark></p>"
    for table in illustration.tables:
        yield from _table(table)
    yield "</div>"


def _table(table: Table) -> Iterator[str]:
    about = table.about + f" · {table.site}" * (table.site not in table.name)
    yield f"<section><h2>{_text(table.name)} <small>{_text(about)}</small></h2>"
    if table.code:
        yield f"<p><code>{_text(table.code)}</code></p>"
    if table.rows:
        yield "<table>"
        if table.columns:
            yield "<tr><td>" + "".join(f"<th>{_text(column)}" for column in table.columns)
        for row in table.rows[:SHOWN_ROWS]:
            cell = "<td>" if len(row.cells) >= len(table.columns) else f'<td colspan="{len(table.columns)}">'
            yield '<tr class="synthetic"><td>*' if row.is_synthetic else "<tr><td>"
            yield "".join(cell + _text(each) for each in row.cells)
        yield "</table>"
    if not 0 < len(table.rows) <= SHOWN_ROWS:
        yield f"<p>and {len(table.rows) - SHOWN_ROWS:,} more</p>" if table.rows else "<p>No records.</p>"
    for case, is_shown in table.cases.items():
        yield f'<span class="case">✓ {case}</span>' if is_shown else f'<span class="case lacking">✗ {case}</span>'
    yield "</section>"


def _text(text: str) -> str:
    return escape(visible(text))
