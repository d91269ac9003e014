"""This module renders an evaluation as one self-contained HTML page.

It is imported only when a report is wanted, because it needs the report extra.
"""

import base64
import io
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from voicegate.tools.evaluation import figures
from voicegate.tools.evaluation.evaluate import Evaluation, counted
from voicegate.tools.evaluation.summary import Summary

_TEMPLATE = Path(__file__).with_name("report.html")


def _as_data_url(figure: Figure) -> str:
    figures.save(figure, svg := io.BytesIO(), "svg")
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def render(title: str, evaluation: Evaluation, summary: Summary) -> str:
    """Returns the page, with its plots embedded. The DET curve and the histograms need two speakers or more."""
    curves = {}
    if summary.equal_error is not None:
        curves = {"det": figures.det_curve(evaluation), "scores": figures.score_distributions(evaluation)}
    curves["confusion"] = figures.confusion_matrix(evaluation.confusion(), evaluation.names)
    template = jinja2.Template(_TEMPLATE.read_text("utf-8"), autoescape=True, undefined=jinja2.StrictUndefined)
    images = {name: _as_data_url(figure) for name, figure in curves.items()}
    page: str = template.render(title=title, evaluation=evaluation, summary=summary, images=images, counted=counted)
    return page
