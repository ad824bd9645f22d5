"""Sphinx settings. The source is the repository's root, so that links work there and on the site.

sphinx-build -W -c docs . site
"""

import ritstats

project, release = "ritstats", ritstats.__version__
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "notebooks/*.ipynb"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 3
nb_execution_mode = "off"  # the tutorials are stored with their outputs, and a test reruns them

autodoc_default_options = {
    "members": True,
    "exclude-members": "get_metadata_routing, set_fit_request, set_predict_request, "
    "set_score_request",
}
autodoc_typehints = "none"  # the docstrings give types and shapes
autodoc_member_order = "groupwise"
# Napoleon's own Attributes section garbles "coef_, intercept_" and drops trailing underscores.
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_theme_options = {"light_css_variables": {"code-font-size": "74%"}}  # shows 100 columns
html_static_path, html_css_files = ["static"], ["tables.css"]
html_title = "ritstats"
html_show_copyright = False
