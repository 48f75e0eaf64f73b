from setuptools import Extension, setup

flags = ["-O1", "-Wextra"]
setup(
    packages=["binstat", "binstat.io"],
    package_dir={"": "src"},
    package_data={"binstat": ["presets.json"]},
    ext_modules=[
        Extension("binstat._core", ["ext/core.c"], extra_compile_args=flags),
        Extension("binstat._gpu", ["ext/gpu.c"], optional=True),
    ],
)
