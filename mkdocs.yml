site_name: tercet
site_description: Regression with error bars you can act on

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

# The first page and the navigation both come from README.md.
hooks: [docs/mkdocs_hooks.py]

exclude_docs: |
  *.py
  __pycache__

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/api/fence_examples.py]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false
            docstring_section_style: list
            inherited_members: true
            # One line may describe two arguments, as in "under_cost, over_cost:".
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
