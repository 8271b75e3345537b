import numpy as np
import pytest
from paddlenlp.transformers import ErnieViLImageProcessor
from PIL import Image

from ernie_vil_ft.core.model_folder import ImageSettings
from ernie_vil_ft.media.preprocess import centre_crop, normalise, random_crops
from support import picture


@pytest.mark.parametrize("size", [(64, 64), (100, 37), (37, 100), (20, 31), (349, 463)])
def test_equals_the_stock_processor(size):
    settings = ImageSettings(shorter_side=40, crop=32, mean=(0.4, 0.5, 0.6), std=(0.2, 0.3, 0.4))
    stock = ErnieViLImageProcessor(size=40, crop_size=32, image_mean=[0.4, 0.5, 0.6], image_std=[0.2, 0.3, 0.4])
    image = picture(size=size)
    ours = normalise(centre_crop(image, settings)[None], settings)
    np.testing.assert_allclose(ours, stock(image, return_tensors="np")["pixel_values"], atol=1e-5)


@pytest.mark.parametrize("size", [(1, 1), (1, 60_000), (60_000, 2)])
def test_any_shape_gives_a_square(size):
    image, settings = Image.new("RGB", size, "red"), ImageSettings()
    for crop in (centre_crop(image, settings), *random_crops([image], settings, np.random.default_rng(0))):
        assert crop.shape == (224, 224, 3)
        assert (crop == (255, 0, 0)).all()
