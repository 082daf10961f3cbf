"""From a picture, however it is stored, to features in which distance is perceived difference."""

from typing import Any

import numpy as np

from jaxunsup.affinity.tables import spans
from jaxunsup.core.checks import as_array
from jaxunsup.core.memory import check_memory

_LEVELS = np.linspace(0, 1, 4096)
_LINEAR = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92)
_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
# Lightness counts half, so that shading splits an object less readily than a change of hue.
_TO_LAB = np.array([[0, 58, 0], [500, -500, 0], [0, 200, -200]])


def pixel_features(image: Any, color: bool = True) -> np.ndarray:
    """A float32 array (height, width, features), whose values spread by 1 about their mean.

    With `color`, 1 to 4 channels are grey or sRGB with an optional alpha, and become CIELAB. White
    is the brightest value, so the number type does not matter. Other channels are used as they are.
    """
    pixels = np.atleast_3d(as_array("image", image, 2, 3))
    check_memory("This image", 12 * pixels[..., 0].size * max(pixels.shape[2], 4), "scale it down")
    color &= pixels.shape[2] <= 4
    values, alpha = pixels, None
    if color and pixels.shape[2] % 2 == 0:
        values, alpha = pixels[..., :-1], pixels[..., -1:]
    low = min(float(values.min()), 0.0) if color else values.min((0, 1)).astype(float)
    if color and values.min() > 0.9 * values.max() > 0:  # Measurements on a large offset.
        low = float(values.min())
    extent = np.max(values.max((0, 1)) - low) or 1.0
    opaque = 1.0 if alpha is None else float(alpha.max())

    features = np.empty((*pixels.shape[:2], 3 if color else pixels.shape[2]), np.float32)
    for span in spans(len(pixels), pixels[0].size, 2**16):
        levels = (values[span] - low) / extent
        if alpha is not None and opaque > 0:  # On a white page.
            levels = 1 - (1 - levels) * (alpha[span] / opaque)
        features[span] = _to_lab(levels) if color else levels
    sample = features.reshape(-1, features.shape[2])[:: 1 + pixels[..., 0].size // 2**14]
    features -= sample.mean(0)
    features /= float(np.sqrt(sample.var(0, dtype=float).sum())) or 1.0
    return features


def _to_lab(levels: np.ndarray) -> np.ndarray:
    # Twelve bits hide the rounding of one number type or another; 0.44 avoids exact halves.
    linear = _LINEAR.take((levels * 4095 + 0.44).astype(int), mode="clip")
    linear = np.broadcast_to(linear, (*levels.shape[:2], 3))
    xyz = (linear @ (_TO_XYZ / _TO_XYZ.sum(1, keepdims=True)).T).astype(np.float32)
    return np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 4 / 29) @ _TO_LAB.T.astype(
        np.float32
    )
