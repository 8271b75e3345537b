"""Recognises a picture that was resized, re-saved, made a little darker or brighter, mirrored or turned.

A signature is a tiny thumbnail. A search proposes the few signatures nearest to each one, without comparing all pairs,
and `are_copies` then checks each proposal cell by cell. Likeness of outline is not enough: on white, all shoes have it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Signatures = NDArray[np.uint8]
_Floats = NDArray[np.float32]
_Rows = NDArray[np.intp]

_LUMA_SIDE = 13
_CHROMA_SIDE = 6
_LUMA_BYTES = _LUMA_SIDE**2
_CELL_BYTES = _LUMA_BYTES + 2 * _CHROMA_SIDE**2
SIGNATURE_BYTES = _CELL_BYTES + 1
_REDUCING_GAP = 16

# Brightness and colour are in levels of 0 to 255, and contrast is the standard deviation of the cells' brightness.
# scripts/measure_copies.py shows what a change to these limits finds and what it flags.
_LEAST_CONTRAST = 2
_LUMA_NOISE = 0.8
_LUMA_NOISE_PER_CONTRAST = 0.03
_LUMA_NOISE_PER_BRIGHTENING = 0.13
_LUMA_NOISE_PER_ZOOM = 0.8
_WORST_CELL_RATIO = 6
_ROUNDING = 2
_MOST_OFFSET = 24
_MOST_GAIN = 0.27
_MOST_TONE_SHIFT_OF_A_CROP = 0.35
_MOST_ZOOM = 0.05
_CHROMA_NOISE = 3.5
_CHROMA_NOISE_PER_SATURATION = 0.08
# JPEG's errors do not average out in a cell of a few pixels. They fall with the area, from these at this side.
_TINY_SIDE = 20
_TINY_LUMA_NOISE = 2
_TINY_CHROMA_NOISE = 12
# Brightening by this many levels can bleach a pale colour altogether.
_BLEACHING_SHIFT = 60
_MOST_CHROMA_PER_SHIFT = 0.6

_FREQUENCIES = 9
_ROUNDS = 10
_KEY_BITS = 32
_BLOCK = 512
_PROPOSALS = 4
_LEAST_SIMILARITY = 0.85
_MOST_PASSES = 16
_CHUNK = 1024


def signature_of(pictures: Sequence[Image.Image]) -> bytes:
    """Describe a photo, or the frames of a clip.

    The bytes are the Y plane of a thumbnail, Cb and Cr of a smaller one, and the shorter side in pixels, up to 255.
    """
    luma = _mean_planes(pictures, _LUMA_SIDE)[:1]
    chroma = _mean_planes(pictures, _CHROMA_SIDE)[1:]
    shorter_side = min(*pictures[0].size, 255)
    return luma.tobytes() + chroma.tobytes() + bytes([shorter_side])


def copy_groups(hashes: Sequence[str], signatures: Sequence[bytes] | None) -> list[str]:
    """For each picture, the hash of its group's representative. With no signatures, only equal files are grouped.

    Each member is a copy of the representative itself, so small differences never add up along a chain.
    """
    if not signatures:
        return list(hashes)
    distinct = dict(sorted(zip(hashes, signatures)))
    table = np.frombuffer(b"".join(distinct.values()), np.uint8).reshape(-1, SIGNATURE_BYTES)
    representatives = _representatives(table)
    ordered = list(distinct)
    group_of = {image_hash: ordered[row] for image_hash, row in zip(ordered, representatives)}
    return [group_of[image_hash] for image_hash in hashes]


def has_copy_among(signatures: Signatures, known: Signatures) -> NDArray[np.bool_]:
    """For each row of `signatures`, whether it is a copy of some row of `known`."""
    if not len(signatures) or not len(known):
        return np.zeros(len(signatures), bool)
    return (_find_copies(signatures, known, skip_self=False) >= 0).any(axis=1)


def are_copies(first: Signatures, second: Signatures) -> NDArray[np.bool_]:
    """Whether the pictures are copies, row by row. A flat picture has nothing to be recognised by, so it is no copy."""
    tininess = (_TINY_SIDE / np.minimum(first[:, -1], second[:, -1]).clip(min=_TINY_SIDE)) ** 2
    one = first[:, :_CELL_BYTES].astype(np.float32)
    other = _turned_to_match(second[:, :_CELL_BYTES].astype(np.float32), one)
    is_darker = one[:, :_LUMA_BYTES].sum(axis=1, keepdims=True) <= other[:, :_LUMA_BYTES].sum(axis=1, keepdims=True)
    # Brightening clips the highlights, so only the darker picture can explain the other.
    dark_luma, dark_chroma = np.hsplit(np.where(is_darker, one, other), [_LUMA_BYTES])
    light_luma, light_chroma = np.hsplit(np.where(is_darker, other, one), [_LUMA_BYTES])

    tone_shift, zoom_shift = _fit_edits(dark_luma, light_luma)
    is_slight = (np.abs(tone_shift) <= np.maximum(_MOST_OFFSET, _MOST_GAIN * dark_luma)).all(axis=1)
    most_shift = np.abs(tone_shift).max(axis=1)
    contrast = np.minimum(dark_luma.std(axis=1), light_luma.std(axis=1))

    # Clipping and cropping happen inside the cells, so the fit is rough. Allowing for both at once would let in
    # other products of the same outline: a brightened copy is nowhere darker, and a cropped one keeps its tones.
    is_brightened = (light_luma >= dark_luma - _ROUNDING).all(axis=1)
    is_cropped = ~is_brightened & (most_shift < _MOST_TONE_SHIFT_OF_A_CROP * contrast)
    noise = _LUMA_NOISE + _LUMA_NOISE_PER_CONTRAST * contrast + _TINY_LUMA_NOISE * tininess
    noise += is_brightened * _LUMA_NOISE_PER_BRIGHTENING * np.minimum(most_shift, contrast)
    noise += is_cropped * _LUMA_NOISE_PER_ZOOM * zoom_shift.std(axis=1)

    unexplained = light_luma - dark_luma - tone_shift - zoom_shift
    matches_overall = unexplained.std(axis=1) <= noise
    matches_everywhere = np.abs(unexplained).max(axis=1) <= _WORST_CELL_RATIO * noise

    matches_in_colour = _match_in_colour(dark_chroma, light_chroma, most_shift, tininess)
    return (contrast >= _LEAST_CONTRAST) & is_slight & matches_overall & matches_everywhere & matches_in_colour


def _mean_planes(pictures: Sequence[Image.Image], side: int) -> NDArray[np.uint8]:
    thumbnails = []
    for picture in pictures:
        thumbnail = picture.resize((side, side), Image.Resampling.BILINEAR, reducing_gap=_REDUCING_GAP)
        thumbnails.append(np.asarray(thumbnail.convert("YCbCr")))
    return np.mean(thumbnails, axis=0).round().astype(np.uint8).transpose(2, 0, 1)


def _symmetries() -> _Rows:
    """For each of the square's 8 symmetries, the order in which it puts the cells of a signature."""
    luma = np.arange(_LUMA_BYTES).reshape(1, _LUMA_SIDE, _LUMA_SIDE)
    chroma = np.arange(_LUMA_BYTES, _CELL_BYTES).reshape(2, _CHROMA_SIDE, _CHROMA_SIDE)
    orders = []
    for planes in ((luma, chroma), (luma[..., ::-1], chroma[..., ::-1])):
        for turns in range(4):
            orders.append(np.concatenate([np.rot90(plane, turns, axes=(1, 2)).ravel() for plane in planes]))
    return np.array(orders)


_SYMMETRIES = _symmetries()


def _turned_to_match(rows: _Floats, targets: _Floats) -> _Floats:
    turned = rows[:, _SYMMETRIES]
    best = np.einsum("nsb,nb->ns", turned, targets).argmax(axis=1)
    return turned[np.arange(len(rows)), best]


def _fit_edits(dark: _Floats, light: _Floats) -> tuple[_Floats, _Floats]:
    """What a tone curve, and a thin crop of the edges, add to each cell of `dark` to come closest to `light`."""
    slope_down, slope_across = np.gradient(dark.reshape(-1, _LUMA_SIDE, _LUMA_SIDE), axis=(1, 2))
    from_centre = np.arange(_LUMA_SIDE) - (_LUMA_SIDE - 1) / 2
    per_zoom = (slope_down * from_centre[:, None] + slope_across * from_centre).reshape(dark.shape)
    level = dark / 128 - 1
    terms = np.stack([np.ones_like(level), level, level * level, level * level * level, per_zoom], axis=2)
    transposed = terms.transpose(0, 2, 1)
    # The ridge keeps the system solvable for a picture with few distinct levels.
    ridge = 1e-3 * np.eye(terms.shape[2])
    weights = np.linalg.solve(transposed @ terms + ridge, transposed @ (light - dark)[..., None])
    tone_shift = (terms[..., :-1] @ weights[:, :-1])[..., 0]
    return tone_shift, per_zoom * weights[:, -1].clip(-_MOST_ZOOM, _MOST_ZOOM)


def _match_in_colour(dark: _Floats, light: _Floats, tone_shift: _Floats, tininess: _Floats) -> NDArray[np.bool_]:
    """A change of brightness moves a colour in proportion to its saturation, and leaves grey as it is."""
    dark = dark.reshape(-1, 2, _CHROMA_SIDE**2) - 128
    light = light.reshape(dark.shape) - 128
    saturation = np.linalg.norm(dark, axis=1)
    per_shift = np.minimum(saturation / _BLEACHING_SHIFT, _MOST_CHROMA_PER_SHIFT)
    noise = _CHROMA_NOISE + _CHROMA_NOISE_PER_SATURATION * saturation + _TINY_CHROMA_NOISE * tininess[:, None]
    allowed = noise + per_shift * tone_shift[:, None]
    return (np.linalg.norm(light - dark, axis=1) <= allowed).all(axis=1)


def _representatives(table: Signatures) -> _Rows:
    """The row that stands for each row's group.

    A search links each row to only a few of its copies, so each further pass merges the groups of the one before.
    """
    representatives, linked = _stars(table)
    for _ in range(_MOST_PASSES):
        leaders = np.unique(representatives[linked])
        if len(leaders) < 2:
            break
        merged_into = np.arange(len(table))
        merged_into[leaders] = leaders[_stars(table[leaders])[0]]
        moved = np.flatnonzero(merged_into[representatives] != representatives)
        fits = _are_copies_at(table, moved, table, merged_into[representatives[moved]])
        kept_apart = representatives[moved[~fits]]
        merged_into[kept_apart] = kept_apart
        if np.array_equal(merged_into[leaders], leaders):
            break
        representatives = merged_into[representatives]
    return representatives


def _stars(table: Signatures) -> tuple[_Rows, list[int]]:
    """For each row, a copy that stands for it, or else itself. Also the rows that have any copy.

    Rows with more copies go first: a darker and a brighter copy may both match their original, but not each other.
    """
    found = _find_copies(table, table, skip_self=True)
    copies_of = defaultdict(set)
    for row, copy in zip(np.nonzero(found >= 0)[0].tolist(), found[found >= 0].tolist()):
        copies_of[row].add(copy)
        copies_of[copy].add(row)
    centres: dict[int, int] = {}
    for row in sorted(copies_of, key=lambda row: (-len(copies_of[row]), row)):
        if row not in centres:
            for member in (row, *copies_of[row]):
                centres.setdefault(member, row)
    return np.array([centres.get(row, row) for row in range(len(table))]), list(centres)


def _are_copies_at(first: Signatures, first_rows: _Rows, second: Signatures, second_rows: _Rows) -> NDArray[np.bool_]:
    verdicts = np.zeros(len(first_rows), bool)
    for chunk in _chunks(len(first_rows)):
        verdicts[chunk] = are_copies(first[first_rows[chunk]], second[second_rows[chunk]])
    return verdicts


def _find_copies(signatures: Signatures, known: Signatures, skip_self: bool) -> _Rows:
    """For each signature, a few rows of `known` of which it is a copy, padded with -1."""
    features = _features(signatures)
    known_features = features if known is signatures else _features(known)
    nearest = np.full((len(signatures), _PROPOSALS), -1)
    similarities = np.full(nearest.shape, _LEAST_SIMILARITY, np.float32)
    for rows, block in _blocks(features, known_features):
        scores = features[rows] @ known_features[block].T
        if skip_self:
            scores[block == rows[:, None]] = -1
        for _ in range(_PROPOSALS):
            columns = scores.argmax(axis=1)
            best = scores[np.arange(len(rows)), columns]
            scores[np.arange(len(rows)), columns] = -1
            weakest = similarities[rows].argmin(axis=1)
            is_new = (nearest[rows] != block[columns, None]).all(axis=1)
            is_better = is_new & (best > similarities[rows, weakest])
            places = (rows[is_better], weakest[is_better])
            nearest[places] = block[columns[is_better]]
            similarities[places] = best[is_better]

    is_proposed = nearest >= 0
    proposed = nearest[is_proposed]
    is_copy = _are_copies_at(signatures, np.nonzero(is_proposed)[0], known, proposed)
    nearest[is_proposed] = np.where(is_copy, proposed, -1)
    return nearest


def _features(signatures: Signatures) -> _Floats:
    """Unit vectors of cosine frequencies and colours, which are the same for a picture however it is turned."""
    frequencies = np.arange(_FREQUENCIES)
    cosines = np.cos(np.pi * np.outer(frequencies, np.arange(_LUMA_SIDE) + 0.5) / _LUMA_SIDE)
    # Photos are mostly their coarsest light and shade. Weighting by frequency makes the detail count as well.
    weights = np.hypot(frequencies[:, None], frequencies)
    features = []
    for chunk in _chunks(len(signatures)):
        luma, chroma = np.hsplit(signatures[chunk, :_CELL_BYTES].astype(np.float32), [_LUMA_BYTES])
        # Mirroring changes only the signs of frequencies, and turning also transposes them.
        strengths = np.abs(cosines @ luma.reshape(-1, _LUMA_SIDE, _LUMA_SIDE) @ cosines.T) * weights
        transposed = strengths.transpose(0, 2, 1)
        pattern = np.triu(np.maximum(strengths, transposed)) + np.tril(np.minimum(strengths, transposed), -1)
        colour = (chroma.reshape(len(chroma), 2, -1) - 128).sum(axis=2)
        vectors = np.hstack([pattern.reshape(len(luma), -1), colour]).astype(np.float32)
        features.append(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1))
    return np.concatenate(features)


def _blocks(features: _Floats, known: _Floats) -> Iterator[tuple[_Rows, _Rows]]:
    """Rows of `features`, each time with a block of the known rows that may be near them.

    Each round sorts by which side of some random planes a vector lies on. Near vectors lie on the same side of most
    planes, so in some round they are almost sure to share a block. A small set is one block, compared in full.
    """
    if len(known) <= _BLOCK * _ROUNDS:
        for chunk in _chunks(len(features), _BLOCK):
            yield np.arange(chunk.start, chunk.stop), np.arange(len(known))
        return
    random = np.random.default_rng(0)
    centre = known.mean(axis=0)
    for _ in range(_ROUNDS):
        planes = random.normal(size=(known.shape[1], _KEY_BITS)).astype(np.float32)
        keys = _keys(features, planes, centre)
        known_keys = _keys(known, planes, centre)
        known_order = np.argsort(known_keys, kind="stable")
        block_of = np.searchsorted(known_keys[known_order], keys).clip(max=len(known) - 1) // _BLOCK
        order = np.argsort(block_of, kind="stable")
        numbers, starts = np.unique(block_of[order], return_index=True)
        for number, rows in zip(numbers, np.split(order, starts[1:])):
            block = known_order[number * _BLOCK : (number + 1) * _BLOCK]
            for chunk in _chunks(len(rows)):
                yield rows[chunk], block


def _keys(features: _Floats, planes: _Floats, centre: _Floats) -> NDArray[np.uint32]:
    return np.packbits(features @ planes > centre @ planes, axis=1).view(">u4").ravel().astype(np.uint32)


def _chunks(count: int, size: int = _CHUNK) -> Iterator[slice]:
    for start in range(0, count, size):
        yield slice(start, min(start + size, count))
