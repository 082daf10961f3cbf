import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

from jaxunsup import ncut

ROWS, COLUMNS = np.mgrid[:120, :160]
TRUTH = np.where(np.hypot(ROWS - 50, COLUMNS - 100) < 25, 2, ROWS > 85 + COLUMNS / 10)
COLORS = np.array([[120, 170, 230], [60, 130, 50], [230, 60, 40]])
NOISE = np.random.default_rng(0).normal(size=(120, 160, 6))
PICTURE = np.clip(COLORS[TRUTH] + 10 * NOISE[..., :3], 0, 255).astype(np.uint8)


def labels(image, n_segments=6, **options):
    return ncut.segment(0, image, n_segments, effort="fast", **options).labels


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (PICTURE, {}),
        (PICTURE[..., 0], {}),
        (1e5 + 5 * TRUTH, {}),
        (np.eye(6)[TRUTH] + NOISE / 10 - 1e6, {}),
        (np.eye(4)[TRUTH + 1] + NOISE[..., :4] / 10, {"color": False}),
    ],
)
def test_objects_are_found_at_full_resolution(image, options):
    found = labels(image, 3, **options)
    assert found.shape == TRUTH.shape
    assert adjusted_rand_score(TRUTH.ravel(), found.ravel()) > 0.97


def test_the_same_picture_gives_the_same_segments():
    opaque = np.dstack([PICTURE, np.full(TRUTH.shape, 255, np.uint8)])
    floats = np.float32(PICTURE) / 255
    for image in (opaque, PICTURE.astype(np.uint16) * 257, floats, PICTURE * 1.0, PICTURE.tolist()):
        assert_array_equal(labels(image), labels(PICTURE))
    grey = PICTURE[..., :1]
    assert_array_equal(labels(grey[..., 0]), labels(grey.repeat(3, 2)))


def test_too_many_segments_are_refused():
    with pytest.raises(ValueError, match=r"GiB.*lower n_segments"):
        labels(PICTURE, 50_000)


def test_transparent_pixels_count_as_one_colour():
    alpha = np.uint8(255 * (TRUTH == 2))
    assert adjusted_rand_score(alpha.ravel(), labels(np.dstack([PICTURE, alpha]), 2).ravel()) > 0.97


@pytest.mark.parametrize("shape", [(120, 160), (1, 900), (30, 30, 3)])
def test_a_flat_image_is_split_evenly(shape):
    sizes = np.bincount(labels(np.zeros(shape), 4).ravel())
    assert len(sizes) == 4
    assert sizes.max() < 2 * sizes.min()


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros(9), "2 or 3 dimensions"),
        (np.zeros((1, 2)), "only 2 regions"),
        (np.full((4, 4, 3), np.nan), "NaN at row 0, column 0, channel 0"),
    ],
)
def test_bad_images_are_named(image, message):
    with pytest.raises(ValueError, match=message):
        labels(image)
