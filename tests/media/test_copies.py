import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance

from ernie_vil_ft.media import copies
from ernie_vil_ft.media.copies import SIGNATURE_BYTES, are_copies, copy_groups, has_copy_among, signature_of
from ernie_vil_ft.media.decode import decode
from ernie_vil_ft.media.stored import stored_bytes
from support import SAMPLE_DATA, encoded, picture

pytestmark = pytest.mark.any_stack

EDITS = {
    "halved": lambda image: image.resize((image.width // 2, image.height // 2)),
    "squashed": lambda image: image.resize((100, 100)),
    "quality 30": lambda image: Image.open(io.BytesIO(encoded(image, quality=30))),
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.85),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.15),
    **{turn.name: lambda image, turn=turn: image.transpose(turn) for turn in Image.Transpose},
}


def product(colour="grey", seed=0):
    """One outline on white, with another print for each seed."""
    outline = Image.new("L", (192, 256))
    ImageDraw.Draw(outline).ellipse((20, 50, 170, 200), fill=255)
    return Image.composite(picture(colour, seed, outline.size), Image.new("RGB", outline.size, "white"), outline)


def table(pictures):
    return np.array([np.frombuffer(signature_of([one]), np.uint8) for one in pictures])


def groups(signatures):
    return copy_groups(list(range(len(signatures))), [row.tobytes() for row in signatures])


def jittered(signatures, seed=0):
    return (signatures + np.random.default_rng(seed).integers(-1, 2, signatures.shape)).clip(0, 255).astype(np.uint8)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(copies, "_BLOCK", 32)
    monkeypatch.setattr(copies, "_CHUNK", 100)


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_picture_is_a_copy_of_its_original_alone(edit):
    originals = [product(seed=seed) for seed in range(10)] + [picture("teal", seed, (200, 150)) for seed in range(10)]
    assert groups(table(originals + [EDITS[edit](one) for one in originals])) == list(range(20)) * 2


def test_copies_that_match_only_their_original_share_its_group():
    signatures = table(ImageEnhance.Brightness(picture()).enhance(factor) for factor in (0.8, 1.2, 1))
    assert not are_copies(signatures[:1], signatures[1:2]).any()
    assert groups(signatures) == [2, 2, 2]


def test_the_stored_picture_is_a_copy_of_the_original_also_at_reduced_size():
    original = encoded(product().resize((1200, 1600)))
    stored = stored_bytes(original, decode(original, 256))
    assert has_copy_among(table([decode(stored, 64).picture]), table([decode(original).picture])).all()


def test_products_of_one_outline_on_white_are_no_copies():
    assert groups(table(product(seed=seed) for seed in range(200))) == list(range(200))


def test_a_product_in_another_colour_is_no_copy():
    colours = [(90, 90, 90), (115, 80, 80), (75, 100, 75), (85, 85, 125), (170, 170, 170)]
    assert groups(table(product(f"rgb{colour}") for colour in colours)) == list(range(5))


def test_the_sample_drawings_are_no_copies():
    assert groups(table(decode(path.read_bytes()).picture for path in SAMPLE_DATA.glob("*/*.png"))) == list(range(160))


def test_flat_pictures_are_copies_only_as_equal_files():
    flats = [signature_of([Image.new("RGB", (1, 1), (level,) * 3)]) for level in (0, 100, 101, 255, 255)]
    assert copy_groups(list("abcdd"), flats) == list("abcdd")


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_slow_fade_into_another_picture_is_not_chained(is_shuffled):
    signatures = table(Image.blend(product(seed=1), product(seed=2), share) for share in np.linspace(0, 1, 60))
    assert are_copies(signatures[:-1], signatures[1:]).all()
    if is_shuffled:
        signatures = np.random.default_rng(0).permutation(signatures)
    representatives = groups(signatures)
    assert 1 < len(set(representatives)) < 20
    assert are_copies(signatures, signatures[representatives]).all()


def test_the_search_finds_what_comparing_all_pairs_finds(small_blocks):
    known = table(picture(seed=seed) for seed in range(400))
    asked = table(EDITS["brighter"](picture(seed=seed)).transpose(seed % 7) for seed in range(380, 420))
    expected = [are_copies(known, np.broadcast_to(row, known.shape)).any() for row in asked]
    assert has_copy_among(asked, known).tolist() == expected == [True] * 20 + [False] * 20
    assert groups(np.r_[known, asked]) == [*range(400), *range(380, 400), *range(420, 440)]


def test_more_copies_than_a_block_holds_are_one_group_after_few_comparisons(small_blocks, monkeypatch):
    compared = []
    monkeypatch.setattr(copies, "are_copies", lambda one, other: compared.append(len(one)) or are_copies(one, other))
    assert len(set(groups(jittered(table([product()]).repeat(1000, axis=0))))) == 1
    assert sum(compared) < 10 * 1000


def test_a_crowd_of_copies_does_not_hide_their_original(small_blocks):
    known = table(picture(seed=seed) for seed in range(400))
    assert has_copy_among(jittered(known[[7]].repeat(500, axis=0)), known).all()


def test_nothing_is_a_copy_among_no_pictures():
    nothing = np.zeros((0, SIGNATURE_BYTES), np.uint8)
    assert has_copy_among(table([product()]), nothing).tolist() == [False]
    assert has_copy_among(nothing, table([product()])).tolist() == []
    assert copy_groups([], []) == []
