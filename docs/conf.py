"""Sphinx configuration."""

project = "skfda-nrrr"
copyright = "2026, The skfda-nrrr developers"

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
default_role = "literal"

# scikit-learn's plumbing is left to its own manual, which its docstrings refer to.
plumbing = ["get_metadata_routing", "set_output", "fit_transform"] + [
    f"set_{method}_request" for method in ("fit", "predict", "score", "transform")
]
suppress_warnings = ["ref.ref"]
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator",
    "exclude-members": ",".join(plumbing),
}
autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "capture_repr": ("_repr_html_", "__repr__"),
    "ignore_repr_types": r"matplotlib\.",
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = project
html_theme_options = {"navbar_center": [], "secondary_sidebar_items": []}
html_sidebars = {"**": ["contents"]}
templates_path = ["_templates"]
