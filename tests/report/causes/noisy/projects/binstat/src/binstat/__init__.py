import json
import logging
import warnings
from pathlib import Path

from ._core import bin_of, label_size
from .io import read_values

log = logging.getLogger("binstat")
try:
    from ._gpu import histogram as gpu_histogram
except ImportError as error:
    warnings.warn(f"Failed to load the GPU backend: {error}")


def preset(name):
    return json.loads((Path(__file__).parent / "presets.json").read_text())[name]


def histogram(values, width, bins):
    counts = [0] * bins
    for value in values:
        counts[bin_of(value, width, bins)] += 1
    return counts


def mean(values):
    return sum(values) / len(values) if values else 0.0


def hist(*args):
    warnings.warn("hist() is deprecated, use histogram()", DeprecationWarning, stacklevel=2)
    return histogram(*args)
