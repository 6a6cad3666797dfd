"""`report.pdf` and `acceptance.pdf`, through reportlab."""

from __future__ import annotations

import io
from collections.abc import Iterable
from html import escape

from matplotlib import get_data_path
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import Flowable, Image, KeepTogether, Paragraph, SimpleDocTemplate, Table

from ....module_utils._core.records import Json
from ....module_utils._core.text import printable
from ..content import acceptance, soaks
from ..content.figures import Figures
from ..content.problems import left_out, problems, run_line, verdict_line
from ..content.table import Table as OurTable
from ..content.tables import all_tables
from .plots import plots, timeline_plots

_WIDTH = 500  # points
_ROWS_AT_ONCE = 400  # reportlab lays all of a table out again for each page
_AT_THE_TOP = ("VALIGN", (0, 0), (-1, -1), "TOP")
_BODY = ParagraphStyle("body", fontName="DejaVuSans", fontSize=9, leading=12, spaceAfter=3)
_CELL = ParagraphStyle("cell", _BODY, fontSize=7, leading=9)
_HEADING = ParagraphStyle("heading", _BODY, fontName="DejaVuSans-Bold", fontSize=10, spaceBefore=9, keepWithNext=True)
_TITLE = ParagraphStyle("title", _HEADING, fontSize=14, leading=18)


def _text(value: object, style: ParagraphStyle = _BODY) -> Paragraph:
    return Paragraph(escape(printable(str(value)), quote=False), style)  # a paragraph reads markup


def pdf(figures: Figures) -> bytes:
    _register_fonts()
    report = figures.report
    story: list[Flowable] = [_text(verdict_line(report), _TITLE), _text(run_line(report))]
    story += map(_text, soaks.summary_lines(report))
    for problem in problems(report):
        story.append(_text(f"{problem.headline} ({problem.check})", _HEADING))
        story += map(_text, (*problem.evidence(most=5), f"To do: {problem.remedy}"))
    if notes := left_out(report):
        story += [_text("Not run, skipped or waived", _HEADING), *map(_text, notes)]
    story += _pictures(plots(figures))
    for table in all_tables(figures):
        story += _section(table)
    return _document(verdict_line(report), story)


def acceptance_pdf(sheet: Json) -> bytes:
    _register_fonts()
    story: list[Flowable] = [_text(acceptance.headline(sheet), _TITLE)]
    story += (_text(f"Run {run['id']}. {' '.join(run['lines'])}") for run in sheet["runs"])
    for table in acceptance.leading_tables(sheet):
        story += _section(table)
    story += _pictures(timeline_plots(sheet["timelines"]))
    rows = [[_text(word) for word in (party, "Date", "Signature")] for party in acceptance.PARTIES]
    lines = Table([[""] * 3, *rows], _WIDTH / 3, 50, [("LINEABOVE", (0, 1), (-1, -1), 0.5, "black"), _AT_THE_TOP])
    story += [KeepTogether([_text("Signatures", _HEADING), lines]), *_section(acceptance.inventory_table(sheet))]
    return _document(acceptance.headline(sheet), story)


def _register_fonts() -> None:
    for name in ("DejaVuSans", "DejaVuSans-Bold"):  # a PDF's own fonts know only Latin letters
        registerFont(TTFont(name, f"{get_data_path()}/fonts/ttf/{name}.ttf"))


def _pictures(named: Iterable[tuple[str, bytes]]) -> list[Flowable]:
    return [Image(io.BytesIO(picture), _WIDTH, _WIDTH / 2) for __, picture in named]


def _section(table: OurTable) -> list[Flowable]:
    section: list[Flowable] = [_text(table.title, _HEADING), _text(table.note)]
    style = [("LINEBELOW", (0, 0), (-1, -1), 0.3, "grey"), _AT_THE_TOP]
    for start in range(0, len(table.rows), _ROWS_AT_ONCE):
        cells = [[_text(c, _CELL) for c in row] for row in (table.header, *table.rows[start : start + _ROWS_AT_ONCE])]
        section.append(Table(cells, _WIDTH / len(table.header), repeatRows=1, style=style))  # type: ignore[arg-type]
    return section


def _document(title: str, story: list[Flowable]) -> bytes:
    document = io.BytesIO()
    margins = dict.fromkeys(("leftMargin", "rightMargin", "topMargin", "bottomMargin"), 40)
    SimpleDocTemplate(document, title=printable(title), **margins).build(story)  # type: ignore[arg-type]
    return document.getvalue()
