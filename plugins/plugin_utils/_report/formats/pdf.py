"""`report.pdf` and `acceptance.pdf`, through reportlab."""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence
from html import escape

from matplotlib import get_data_path
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import CondPageBreak, Flowable, Image, KeepTogether, Paragraph, SimpleDocTemplate, Table

from ....module_utils._core.records import Json
from ....module_utils._core.text import printable
from ..content import acceptance, acceptance_tables, soaks
from ..content.figures import Figures
from ..content.outline import Block, Card, Heading, Items, outline
from ..content.problems import verdict_line
from ..content.table import Table as OurTable
from ..content.tables import all_tables
from .plots import plots, timeline_plots

_WIDTH = 500  # points
_ROOM_TO_BEGIN = 110  # a table's heading and first rows
_CHARACTER, _PADDING = 4.5, 13  # about the width of one in a cell, and of the cell's margins
_ROWS_AT_ONCE = 400  # reportlab lays all of a table out again for each page
_AT_THE_TOP = ("VALIGN", (0, 0), (-1, -1), "TOP")
_BODY = ParagraphStyle("body", fontName="DejaVuSans", fontSize=9, leading=12, spaceAfter=3)
_CELL = ParagraphStyle("cell", _BODY, fontSize=7, leading=9)
_HEADING = ParagraphStyle("heading", _BODY, fontName="DejaVuSans-Bold", fontSize=10, spaceBefore=9, keepWithNext=True)
_NOTE = ParagraphStyle("note", _BODY, fontSize=8, leading=10)
_PART = ParagraphStyle("part", _HEADING, fontSize=12, leading=15)
_TITLE = ParagraphStyle("title", _HEADING, fontSize=14, leading=18)


def _text(value: object, style: ParagraphStyle = _BODY) -> Paragraph:
    return Paragraph(escape(printable(str(value)), quote=False), style)  # a paragraph reads markup


def pdf(figures: Figures) -> bytes:
    _register_fonts()
    report = figures.report
    story: list[Flowable] = [_text(verdict_line(report), _TITLE)]
    for block in outline(figures):
        story += _block(block)
    story += _pictures(plots(figures))
    for table in all_tables(figures):
        story += _section(table)
    return _document(verdict_line(report), report.run.id, story)


def _block(block: Block) -> list[Flowable]:
    if isinstance(block, Heading):
        return [_text(block.text, _PART)]
    if isinstance(block, Card):
        return [_text(f"{block.headline} ({block.check})", _HEADING), *map(_text, block.sentences)]
    if isinstance(block, Items):
        return [_text(line) for line in block.lines]
    if isinstance(block, OurTable):
        return _section(block)
    return [_text(block)]


def acceptance_pdf(sheet: Json) -> bytes:
    _register_fonts()
    story: list[Flowable] = [_text("Acceptance report"), _text(acceptance.headline(sheet), _TITLE)]
    story += (_text(f"Run {run['id']}. {' '.join(run['lines'])}") for run in sheet["runs"])
    for table in acceptance_tables.leading_tables(sheet):
        story += _section(table)
    if timelines := acceptance_tables.timelines_of(sheet):
        story += [_text("Speed and temperature during the soak", _HEADING), _text(soaks.EXPLANATION)]
        story += [*map(_text, soaks.removal_lines(timelines)), *_pictures(timeline_plots(timelines))]
    story.append(_signatures(sheet))
    for table in acceptance_tables.closing_tables(sheet):
        story += _section(table)
    return _document(acceptance.headline(sheet), sheet["runs"][-1]["id"], story)


def _signatures(sheet: Json) -> Flowable:
    rows = [[_text(word) for word in (party, "Date", "Signature")] for party in acceptance_tables.PARTIES]
    lines = Table([[""] * 3, *rows], _WIDTH / 3, 50, [("LINEABOVE", (0, 1), (-1, -1), 0.5, "black"), _AT_THE_TOP])
    return KeepTogether([_text("Signatures", _HEADING), *map(_text, acceptance_tables.statement(sheet)), lines])


def _register_fonts() -> None:
    for name in ("DejaVuSans", "DejaVuSans-Bold"):  # a PDF's own fonts know only Latin letters
        registerFont(TTFont(name, f"{get_data_path()}/fonts/ttf/{name}.ttf"))


def _pictures(named: Iterable[tuple[str, bytes]]) -> list[Flowable]:
    return [Image(io.BytesIO(picture), _WIDTH, _WIDTH / 2) for __, picture in named]


def _section(table: OurTable) -> list[Flowable]:
    section: list[Flowable] = [CondPageBreak(_ROOM_TO_BEGIN), _text(table.title, _HEADING), _text(table.note, _NOTE)]
    style = [("LINEBELOW", (0, 0), (-1, -1), 0.3, "grey"), _AT_THE_TOP]
    for start in range(0, len(table.rows), _ROWS_AT_ONCE):
        rows = [table.header, *table.rows[start : start + _ROWS_AT_ONCE]]
        cells = [[_text(cell, _CELL) for cell in row] for row in rows]
        section.append(Table(cells, _widths(rows), repeatRows=1, style=style, splitInRow=1))  # type: ignore[arg-type]
    return section


def _widths(rows: Sequence[Sequence[object]]) -> list[float]:
    """Each column first gets room for its longest word, such as a GUID. The rest goes to those with more text."""
    columns = [[str(cell) for cell in column] for column in zip(*rows)]
    words = [max((len(word) for cell in column for word in cell.split()), default=1) for column in columns]
    least = [_PADDING + _CHARACTER * min(24, word) for word in words]
    spare = _WIDTH - sum(least)
    if spare < 0:
        return [width * _WIDTH / sum(least) for width in least]
    texts = [max(1, *(min(200, len(cell)) for cell in column)) for column in columns]
    return [width + spare * text / sum(texts) for width, text in zip(least, texts)]


def _document(title: str, run: str, story: list[Flowable]) -> bytes:
    def footer(canvas: Canvas, __: object) -> None:
        canvas.setFont(_BODY.fontName, 7)
        canvas.drawString(46, 22, printable(f"gpufleet.preflight, run {run}, page {canvas.getPageNumber()}"))

    document = io.BytesIO()
    margins = dict.fromkeys(("leftMargin", "rightMargin", "topMargin", "bottomMargin"), 40)
    template = SimpleDocTemplate(document, title=printable(title), **margins)  # type: ignore[arg-type]
    template.build(story, onFirstPage=footer, onLaterPages=footer)
    return document.getvalue()
