import io
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import ExifTags, Image

from ernie_vil_ft.formats.image_settings import ImageSettings
from ernie_vil_ft.media import decode as decoding
from ernie_vil_ft.media.budget import DECODING
from ernie_vil_ft.media.decode import crop_for_model, decode, decode_for_model, picture_for_model, require_few_pixels
from ernie_vil_ft.media.preprocess import center_crop
from ernie_vil_ft.media.stored import stored_bytes
from ernie_vil_ft.media.unreadable import UnreadableMedia
from support import INPUTS, SHARED, encoded, needs_shared, picture


def stored(name):
    original = (INPUTS / "images" / name).read_bytes()
    result = decode(stored_bytes(original, decode(original, 256)))
    assert result.is_plain
    return np.asarray(result.picture).astype(int)


def red_quarters(pixels):
    height, width, _ = pixels.shape
    spots = {
        (row, column): pixels[height * (1 + 2 * row) // 4, width * (1 + 2 * column) // 4]
        for row in (0, 1)
        for column in (0, 1)
    }
    return [place for place, (red, green, _) in spots.items() if red > 200 and green < 80]


@pytest.mark.parametrize("name", ["exif6.jpg", "exif6.png", "exif6.avif", "x.heic", "heic_as.jpg"])
def test_rotated_pictures_are_stored_upright(name):
    pixels = stored(name)
    assert pixels.shape[0] > pixels.shape[1]
    assert red_quarters(pixels) == [(0, 1)]


@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "WEBP", "PNG"])
def test_shrinking_keeps_the_upright_shape(kind):
    tags = Image.Exif()
    tags[0x0112] = 6
    assert decode(encoded(picture(size=(400, 200)), kind, exif=tags), 50).picture.size == (50, 100)


@pytest.mark.parametrize("name", ["cmyk.jpg", "mpo.jpg"])
def test_other_colour_spaces_and_containers(name):
    assert red_quarters(stored(name)) == [(0, 0)]


def animation(blank_frames, kind="GIF"):
    """Blank frames of 100 x 100, which differ so that none is merged away, and then a picture."""
    first, *rest = [Image.new("RGB", (100, 100), (9 * number, 0, 0)) for number in range(blank_frames)]
    return encoded(first, kind, save_all=True, append_images=[*rest, picture(size=(100, 100))])


def reason_of(work, *arguments):
    with pytest.raises(UnreadableMedia) as caught:
        work(*arguments)
    return caught.value.reason.code


def test_the_pixels_are_counted_from_the_header_alone():
    header = encoded(picture(size=(400, 300)))[:1000]
    require_few_pixels(header, 120_000)
    assert reason_of(require_few_pixels, header, 119_999) == "too-many-pixels"


@pytest.mark.parametrize(
    "data",
    [encoded(picture(size=(100, 100)), "WEBP"), encoded(picture(size=(1000, 10)), "PNG"), animation(1)],
    ids=["webp", "strip", "animation"],
)
def test_a_picture_that_is_costly_to_decode_may_have_half_the_pixels(data):
    require_few_pixels(data, 20_000)
    assert reason_of(require_few_pixels, data, 19_999) == "too-many-pixels"


@pytest.mark.parametrize("size", [(1, 1_000_001), (1_000_001, 1)])
@pytest.mark.parametrize("kind", ["PNG", "PPM"])
@pytest.mark.parametrize("work", [decode, decode_for_model])
def test_an_endless_strip_is_refused_by_its_header(size, kind, work):
    assert reason_of(work, encoded(Image.new("L", size), kind)[:100], 224) == "side-too-long"


@pytest.mark.parametrize("kind", ["GIF", "PNG"])
def test_the_search_for_a_visible_frame_is_bounded_in_pixels_and_gives_no_blank_picture(kind, monkeypatch):
    monkeypatch.setattr(decoding, "_MAX_PIXELS_TRIED", 4 * 100 * 100)
    assert np.asarray(decode(animation(3, kind)).picture).std(axis=(0, 1)).max() > 20
    assert reason_of(decode, animation(4, kind)) == "animation-starts-blank"


def test_a_frame_that_enlarges_the_canvas_is_not_decoded():
    def frame(side):
        return b"," + struct.pack("<HHHHB", side - 1, side - 1, 1, 1, 0) + b"\x02\x02\x44\x01\x00"

    start = b"GIF89a" + struct.pack("<HHBBB", 10, 10, 0x80, 0, 0) + bytes(6) + frame(10)
    assert decode(start + frame(10) + b";").picture.size == (10, 10)
    assert reason_of(decode, start + frame(500) + b";") == "animation-starts-blank"


def test_no_more_pictures_are_held_whole_than_the_budget_allows(monkeypatch):
    data = encoded(picture(size=(100, 100)), "PNG")
    cropping = threading.Semaphore(0)
    release = threading.Event()

    def held(*arguments):
        cropping.release()
        assert release.wait(60)
        return center_crop(*arguments)

    monkeypatch.setattr(decoding, "center_crop", held)
    with DECODING.resized(2 * 8 * 100 * 100), ThreadPoolExecutor(4) as pool:
        crops = [pool.submit(crop_for_model, data, ImageSettings()) for _ in range(4)]
        arrived = [cropping.acquire(timeout=seconds) for seconds in (60, 60, 0.2)]
        release.set()
    assert arrived == [True, True, False]
    for crop in crops:
        np.testing.assert_array_equal(crop.result(), center_crop(decode(data).picture, ImageSettings()))


def test_a_file_is_read_by_content_not_by_name():
    assert decode((INPUTS / "images" / "webp_as.jpg").read_bytes()).format == "WEBP"


@pytest.mark.parametrize("name", ["alpha.png", "pal.png"])
def test_transparency_becomes_white(name):
    pixels = stored(name)
    assert pixels.min() == 0
    assert pixels[-1, -1].min() == 255


@pytest.mark.parametrize("name", ["g16.png", "float.tif"])
def test_deep_greys_are_scaled_not_clipped(name):
    levels = np.unique(stored(name))
    assert levels[0] < 5 and levels[-1] > 250
    assert np.diff(levels).max() < 10


@pytest.mark.parametrize(
    ("name", "reason"), [("cut.jpg", "truncated"), ("html.jpg", "web page"), ("zero.jpg", "empty")]
)
@pytest.mark.parametrize("side", [None, 16])
def test_each_kind_of_broken_file_has_its_own_reason(name, reason, side):
    with pytest.raises(UnreadableMedia, match=reason):
        decode((INPUTS / "images" / name).read_bytes(), side)


def test_an_animation_gives_a_frame_that_is_not_blank():
    assert stored("anim.gif").std(axis=(0, 1)).max() > 20


def test_a_mistyped_tag_does_not_cost_the_rotation():
    orientation, resolution_as_text = (
        struct.pack(">HHIHH", 0x112, 3, 1, 6, 0),
        struct.pack(">HHI4s", 0x11A, 2, 3, b"72"),
    )
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x02" + orientation + resolution_as_text + b"\0\0\0\0"
    assert decode(encoded(picture(size=(40, 20)), exif=exif)).picture.size == (20, 40)


def test_reduced_decoding_agrees_with_a_full_decode_and_resize():
    original = encoded(picture(size=(2000, 1500)), quality=95)
    plain = decode(original).picture.resize((341, 256), Image.Resampling.BICUBIC)
    assert np.abs(np.asarray(decode(original, 256).picture).astype(int) - np.asarray(plain)).mean() < 1


def test_a_small_plain_file_is_stored_byte_for_byte():
    original = encoded(picture())
    assert stored_bytes(original, decode(original, 256)) == original


@needs_shared
@pytest.mark.parametrize("number", range(2, 9))
def test_all_eight_orientations_give_one_picture(number):
    first, other = (
        np.asarray(decode((SHARED / f"data/orientation/Landscape_{one}.jpg").read_bytes(), 64).picture).astype(int)
        for one in (1, number)
    )
    assert np.abs(first - other).mean() < 4


@pytest.mark.parametrize("turn", [1, 6])
def test_a_large_jpeg_is_decoded_small_and_crops_as_the_whole_one_does(turn):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = turn
    data = encoded(picture(size=(4000, 3000)), exif=tags)
    reduced, whole = decode_for_model(data, 224), decode(data).picture
    assert reduced.size == (whole.width // 4, whole.height // 4)
    crops = [center_crop(one, ImageSettings()).astype(float) for one in (reduced, whole)]
    assert np.abs(crops[0] - crops[1]).mean() < 1
    assert decode_for_model(encoded(picture(size=(1200, 890))), 224).size == (1200, 890)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_junk_exif_keeps_the_picture_with_a_warning():
    decoded = decode((INPUTS / "images" / "junk_exif.jpg").read_bytes())
    assert [warning.code for warning in decoded.warnings] == ["unreadable-exif"]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_exif_with_no_tags_is_not_junk(kind):
    assert decode(encoded(picture(), kind, exif=Image.Exif().tobytes())).warnings == ()


@pytest.mark.parametrize("name", ["exif6.jpg", "exif6.png", "alpha.png", "pal.png", "g16.png", "wide_gamut.jpg"])
def test_a_pil_image_gives_the_same_picture_as_its_file(name):
    data = (INPUTS / "images" / name).read_bytes()
    from_image = picture_for_model(Image.open(io.BytesIO(data)), 32)
    assert np.array_equal(from_image, decode_for_model(data, 32))


@pytest.mark.parametrize("mode", ["RGB", "1", "L", "LA", "La", "P", "PA", "RGBa", "RGBX", "CMYK", "YCbCr", "I", "F"])
def test_a_pil_image_of_any_mode_becomes_a_new_rgb_image(mode):
    image = Image.new(mode, (9, 7))
    result = picture_for_model(image, 32)
    assert result is not image
    assert (result.mode, result.size) == ("RGB", (9, 7))


def test_the_callers_image_is_left_as_it_was():
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    data = encoded(picture(size=(2000, 1000)), exif=tags)
    image = Image.open(io.BytesIO(data))
    assert picture_for_model(image, 32).size == (1000, 2000)
    untouched = Image.open(io.BytesIO(data))
    assert image.tobytes() == untouched.tobytes()
    assert image.info == untouched.info


def test_a_pil_image_with_no_pixels_has_a_reason():
    with pytest.raises(UnreadableMedia) as caught:
        picture_for_model(Image.new("RGB", (0, 5)), 32)
    assert caught.value.reason.code == "image-without-pixels"
