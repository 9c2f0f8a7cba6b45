"""Sphinx's configuration: sphinx-build -W docs build/manual"""

import jaxsurv

project, version = "jaxsurv", jaxsurv.__version__
release, html_title = version, f"jaxsurv {version}"
html_theme = "furo"
html_show_copyright = False
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "code"
napoleon_custom_sections = ["Returns"]  # plain text, so that a colon does not mark a type
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"
