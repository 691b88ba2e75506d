"""Sphinx configuration. From the repository's root: sphinx-build -W -c docs . build/site"""

from situated_jax import __version__

project = "situated_jax"
release = __version__
html_theme = "furo"
html_show_copyright = False

root_doc = "docs/index"
include_patterns = ["*.md", "docs/*.md"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 4

autodoc_default_options = {"members": True, "imported-members": True}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
default_role = "literal"
napoleon_use_ivar = True
napoleon_attr_annotations = False  # array annotations are not valid reStructuredText
