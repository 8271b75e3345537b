"""audit.html: one offline page to go through the suspects and save corrections."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ernie_vil_ft.core.prompts import labels_in
from ernie_vil_ft.files.spreadsheet import guarded
from ernie_vil_ft.formats.manifest import AppliedCorrection
from ernie_vil_ft.formats.results.dataset import AuditIssue
from ernie_vil_ft.report.pages import render_page, with_name


@dataclass(frozen=True)
class AuditPage:
    """What the page shows. Pictures are JPEG files in base64.

    `pictures` has one for each of the first `issues`, and the page leaves out the rest. `names` and `typical` are by
    class or tag. `corrections` are those that the dataset was converted with, which the saved file must repeat.
    """

    source: str
    samples: int
    issues: Sequence[AuditIssue]
    pictures: Sequence[str]
    names: Mapping[str, str]
    typical: Mapping[str, Sequence[str]]
    corrections: Sequence[AppliedCorrection]
    has_tags: bool = False


def render_audit(page: AuditPage) -> bytes:
    """The page, as UTF-8."""
    return render_page("audit.html", page=page, content=_script_content(page))


def _script_content(page: AuditPage) -> dict[str, Any]:
    """What audit.js reads. A `cell` is a text as the saved CSV file must have it."""
    classes = []
    for label in page.names:
        typical = list(page.typical.get(label, ()))
        classes.append(
            {"label": label, "cell": guarded(label), "name": with_name(label, page.names), "typical": typical}
        )
    issues = []
    for issue, picture in zip(page.issues, page.pictures):
        labels = labels_in(issue["label"], page.has_tags)
        suggested = None if issue["suggested"] is None else labels_in(issue["suggested"], page.has_tags)
        cell = guarded(issue["image_id"])
        issues.append({**issue, "labels": labels, "suggested": suggested, "cell": cell, "picture": picture})
    earlier = [[guarded(line.image_id), line.action, guarded(line.label or "")] for line in page.corrections]
    # The browser keeps the decisions under this key, so that another audit never picks them up.
    identity = [page.source, earlier, [[issue["image_id"], issue["label"]] for issue in page.issues]]
    key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
    return {"key": key, "hasTags": page.has_tags, "classes": classes, "issues": issues, "earlier": earlier}
