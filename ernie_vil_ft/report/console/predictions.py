"""What `predict`, `embed` and `search` print."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from ernie_vil_ft.core.messages import counted, localized, message
from ernie_vil_ft.formats.results.index import EmbedResult, Match, SearchManyResult, SearchResult
from ernie_vil_ft.formats.results.predictions import Prediction, PredictResult, Sorted
from ernie_vil_ft.report.console.tables import skipped_lines, table

_MAX_FIELD_CHARACTERS = 100


def predictions_summary(result: PredictResult, csv: Path | None = None) -> str:
    """The best classes of each picture, or only counts if they went to `csv` or into folders."""
    predictions = result["predictions"]
    lines = []
    if not csv and "sorted" not in result:
        for prediction in predictions:
            lines += _prediction_lines(prediction)
    lines += skipped_lines(result["skipped"])

    if result.get("threshold") is not None:
        accepted = message(
            "predictions-accepted",
            "Accepted {accepted:,} of {total:,}: those with a probability of {threshold:.3f} or more, unless unknown.",
            accepted=sum(prediction["accepted"] for prediction in predictions),
            total=len(predictions),
            threshold=result["threshold"],
        )
        lines.append(accepted.text)
    if csv:
        count = counted(len(predictions), "prediction")
        lines.append(message("predictions-written", "Wrote {count} to {path}.", count=count, path=csv).text)
    if "sorted" in result:
        lines += _sorted_lines(result["sorted"])
    return "\n".join(map(localized, lines))


def _prediction_lines(prediction: Prediction) -> list[str]:
    title = str(prediction["path"])
    if prediction["unknown"]:
        title = message("prediction-unknown", "{path}  [unknown: unlike the training photos]", path=title).text
    elif prediction.get("accepted") is False:
        title = message("prediction-not-accepted", "{path}  [not accepted]", path=title).text
    lines = [title]
    if prediction.get("tags") == []:
        lines.append(f"  {message('prediction-no-tag', 'no tag applies')}")
    for candidate in prediction.get("tags", prediction["top"]):
        line = f"  {candidate['score']:.3f}  {candidate['label']}"
        if candidate["name"] != candidate["label"]:
            line += f" ({candidate['name']})"
        lines.append(line)
    return lines


def _sorted_lines(outcome: Sorted) -> list[str]:
    summary = message(
        "predictions-sorted",
        "Copied {count} into {folder}; {present:,} there already. Check them, move those in _unsure and _unknown "
        "into classes or delete them, and then convert the folder.",
        count=counted(sum(outcome["copied"].values()), "file"),
        folder=outcome["output_dir"],
        present=outcome["already_there"],
    )
    if not outcome["copied"]:
        return [summary.text]
    return [table(list(outcome["copied"].items())), summary.text]


def embed_summary(result: EmbedResult) -> str:
    """What was skipped, and what the index now holds."""
    totals = message(
        "embed-summary",
        "{index} holds {vectors}: {encoded:,} encoded, {reused:,} reused, {removed:,} removed, {skipped:,} skipped.",
        index=result["index"],
        vectors=counted(result["rows"], "vector"),
        encoded=result["encoded"],
        reused=result["reused"],
        removed=result["removed"],
        skipped=len(result["skipped"]),
    )
    return "\n".join([*skipped_lines(result["skipped"]), str(totals)])


def search_summary(result: SearchResult | SearchManyResult, html: Path | None, csv: Path | None) -> str:
    """The matches, and the files that were written. Those of many queries are left to the CSV file, if there is one."""
    lines = []
    if "queries" in result:
        many = cast(SearchManyResult, result)
        if not csv:
            for query in many["queries"]:
                lines += [table([[query["query"]]]), _matches_table(query["results"], query["no_match"]), ""]
        lines += skipped_lines(many["skipped"])
    else:
        lines.append(_matches_table(result["results"], result["no_match"]))
    for path in filter(None, [html, csv]):
        lines.append(str(message("search-wrote", "Wrote {path}.", path=path)))
    return "\n".join(lines).rstrip()


def _matches_table(matches: Sequence[Match], no_match: bool | None) -> str:
    if not matches:
        return str(message("no-row-found", "No row was found."))
    rows = [(f"{match['score']:6.3f}", _match_name(match), _match_fields(match)) for match in matches]
    if no_match:
        notice = message("nothing-matches", "Nothing matches well. These are the nearest.")
        return f"{notice}\n{table(rows, text_columns=3)}"
    return table(rows, text_columns=3)


def _match_name(match: Match) -> str:
    if "text" in match:
        place = message("match-line", "{path}, line {line}", path=match["path"], line=match["line"])
        return f"{match['text']}  ({place})"
    if match["path"].endswith(".arrow"):
        return f"{match['path']} ({match['id']})"
    return match["path"]


def _match_fields(match: Match) -> str:
    cells = "  ".join(f"{name}={value}" for name, value in match.get("fields", {}).items())
    if len(cells) > _MAX_FIELD_CHARACTERS:
        return cells[:_MAX_FIELD_CHARACTERS] + "…"
    return cells
