"""One module for each value of a step's `tests`."""

from ci_matrix.runner.testing.frameworks.ctest import CTest
from ci_matrix.runner.testing.frameworks.framework import Framework
from ci_matrix.runner.testing.frameworks.gtest import GoogleTest
from ci_matrix.runner.testing.frameworks.pytest import Pytest

FRAMEWORKS: dict[str, type[Framework]] = {"ctest": CTest, "pytest": Pytest, "gtest": GoogleTest}
