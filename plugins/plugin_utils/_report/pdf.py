"""`report.pdf`, through reportlab."""

from __future__ import annotations

import io
from html import escape

from matplotlib import get_data_path
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import Flowable, Image, Paragraph, SimpleDocTemplate, Table

from ...module_utils._core.text import printable
from .figures import Figures
from .plots import plots
from .problems import left_out, problems, run_line, verdict_line
from .tables import all_tables

_WIDTH = 500  # points
_BODY = ParagraphStyle("body", fontName="DejaVuSans", fontSize=9, leading=12, spaceAfter=3)
_CELL = ParagraphStyle("cell", _BODY, fontSize=7, leading=9)
_HEADING = ParagraphStyle("heading", _BODY, fontName="DejaVuSans-Bold", fontSize=10, spaceBefore=9, keepWithNext=True)
_TITLE = ParagraphStyle("title", _HEADING, fontSize=14, leading=18)


def _text(value: object, style: ParagraphStyle = _BODY) -> Paragraph:
    return Paragraph(escape(printable(str(value)), quote=False), style)  # a paragraph reads markup


def pdf(figures: Figures) -> bytes:
    for name in ("DejaVuSans", "DejaVuSans-Bold"):  # a PDF's own fonts know only Latin letters
        registerFont(TTFont(name, f"{get_data_path()}/fonts/ttf/{name}.ttf"))
    report = figures.report
    story: list[Flowable] = [_text(verdict_line(report), _TITLE), _text(run_line(report))]
    for problem in problems(report):
        story.append(_text(f"{problem.headline} ({problem.check})", _HEADING))
        story += map(_text, (*problem.evidence(most=5), f"To do: {problem.remedy}"))
    if notes := left_out(report):
        story += [_text("Not run, skipped or waived", _HEADING), *map(_text, notes)]
    story += (Image(io.BytesIO(picture), _WIDTH, _WIDTH / 2) for __, picture in plots(figures))
    for table in all_tables(figures):
        cells = [[_text(cell, _CELL) for cell in row] for row in (table.header, *table.rows)]
        grid = Table(
            cells, _WIDTH / len(table.header), repeatRows=1, style=[("LINEBELOW", (0, 0), (-1, -1), 0.3, "grey")]
        )
        story += [_text(table.title, _HEADING), _text(table.note), grid]
    document = io.BytesIO()
    margins = dict.fromkeys(("leftMargin", "rightMargin", "topMargin", "bottomMargin"), 40)
    SimpleDocTemplate(document, title=printable(verdict_line(report)), **margins).build(story)  # type: ignore[arg-type]
    return document.getvalue()
