"""What `embed` measures on an index: how far approximate search must look, and below which score nothing matches."""

from __future__ import annotations

import copy
import math
from dataclasses import replace

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.formats.index_cells import number_column, text_column
from ernie_vil_ft.formats.index_file import Approximation
from ernie_vil_ft.formats.index_table import DraftTable
from ernie_vil_ft.index.browsing import facets_of
from ernie_vil_ft.index.no_match import fit_thresholds
from ernie_vil_ft.index.reader import code_columns
from ernie_vil_ft.index.samples import UNRELATED, Samples, exact_neighbours
from ernie_vil_ft.inference.model import LoadedModel

APPROXIMATE_FROM = 10_000
MIN_RECALL = 0.985
_TOP = 10
_RECALL_QUERIES = 64
# A longer query chooses partitions more by angle, which suits texts. Of lengths that tie, the first is taken.
_QUERY_LENGTHS = (4, 1)
# Rows that were added since the vectors were clustered are all compared with each query.
_MAX_UNINDEXED = 2000
_MAX_UNTIDY_VERSIONS = 100


def calibrate(table: DraftTable, model: LoadedModel, published: int | None, diagnostics: Diagnostics) -> None:
    """Do what the changes to the table have made due. `published` is the version that readers are on."""
    header = table.header
    samples = Samples(table, model)
    approximation = header.approximation
    is_large = header.rows >= APPROXIMATE_FROM
    if is_large and (approximation is None or header.rows >= 2 * approximation.rows):
        table.tidy(published)
        # A search pays for each partition that it opens, so there are fewer than the usual square root.
        partitions = math.ceil(math.sqrt(header.rows) / 8)
        model.observer.note(
            message("clustering", "Clustering {rows:,} vectors, for fast search.", rows=header.rows).text
        )
        table.build_indexes(partitions, _columns_to_sort_by(table))
        _check_recall(table, Approximation(partitions, header.rows), samples, diagnostics)
    elif approximation is None or not is_large:
        table.header = replace(header, approximation=None)
        if table.finished_header().table_version != published:
            table.tidy(published)
    elif _needs_tidying(table, approximation):
        table.tidy(published)
        _check_recall(table, approximation, samples, diagnostics)

    thresholds = header.thresholds
    if thresholds is None or header.changes - thresholds.changes > header.rows / 4:
        table.header = replace(table.header, thresholds=fit_thresholds(table, samples))


def _columns_to_sort_by(table: DraftTable) -> list[str]:
    """Those of the products' codes and of the likely filters, which then need no scan."""
    columns = list(map(text_column, code_columns(tuple(table.header.columns))))
    for facet in facets_of(table):
        columns.append(text_column(facet["column"]) if facet["values"] else number_column(facet["column"]))
    return columns


def _needs_tidying(table: DraftTable, approximation: Approximation) -> bool:
    header = table.finished_header()
    versions = (header.table_version or 0) - approximation.table_version
    return header.changes - approximation.changes > _MAX_UNINDEXED or versions > _MAX_UNTIDY_VERSIONS


def _check_recall(table: DraftTable, built: Approximation, samples: Samples, diagnostics: Diagnostics) -> None:
    """Take the cheapest search that reaches MIN_RECALL. Texts lie far from all pictures, so they are the hard case."""
    queries = samples.rows[1][:_RECALL_QUERIES]
    if samples.encodes_text:
        texts = [*samples.mixed_titles, *samples.words]
        if len(texts) < _RECALL_QUERIES:
            texts += UNRELATED
        queries = samples.encode(evenly_spaced(texts, _RECALL_QUERIES))
    _, exact = exact_neighbours(table, queries, _TOP, samples.among)
    header = table.finished_header()
    built = replace(built, changes=header.changes, table_version=header.table_version or 0)

    def recall_of(trial: Approximation) -> float:
        on_trial = copy.copy(table)
        on_trial.header = replace(table.header, approximation=trial)
        found = 0
        for query, scores in zip(queries, exact):
            hits = on_trial.nearest(query, _TOP, table.conditions_for(samples.among))
            found += sum(hit.score >= scores[-1] - 1e-5 for hit in hits)  # By score, since copies tie.
        return float(found / exact.size)

    quick = replace(built, probes=math.ceil(built.partitions / 8), refine_factor=5)
    built = max((replace(quick, query_length=length) for length in _QUERY_LENGTHS), key=recall_of)
    for probes, refine_factor in _efforts(built.partitions):
        trial = replace(built, probes=probes, refine_factor=refine_factor)
        recall = recall_of(trial)
        if recall >= MIN_RECALL:
            table.header = replace(table.header, approximation=replace(trial, recall=recall))
            return
    table.header = replace(table.header, approximation=replace(built, probes=0, recall=1.0))
    diagnostics.warning(
        "search-stays-exact",
        "Approximate search found only {recall:.0%} of the best matches, so searches stay exact, which is slower.",
        recall=recall,
    )


def _efforts(partitions: int) -> list[tuple[int, int]]:
    """Partitions to search, and candidates to score exactly for each result."""
    efforts = []
    # Real queries can be harder than any that is sampled, and a third costs little beside the rest of a search.
    probes = math.ceil(partitions / 3)
    while probes < partitions:
        efforts.append((probes, 2 if probes < partitions / 2 else 10))
        probes = math.ceil(probes * 1.3)
    return [*efforts, (partitions, 10), (partitions, 50)]
