"""Sphinx configuration."""

import os

import sklearn_lld

project = "sklearn_lld"
author = copyright = "The sklearn_lld developers"
release = sklearn_lld.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
html_theme = "furo"
default_role = "literal"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "within_subsection_order": "FileNameSortKey",
    "ignore_pattern": "demo.py",
    "abort_on_example_error": True,
    "download_all_examples": False,
}
# The gallery runs on generated data, so that it builds alike, and quickly, everywhere.
os.environ["SKLEARN_LLD_DATA"] = os.path.dirname(__file__)
