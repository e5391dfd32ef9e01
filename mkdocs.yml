site_name: functrans
site_dir: build/site
# Plain files, so that the manual can be read without a server.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2

nav:
  - Manual:
      - index.md
      - transforms.md
      - higher-derivatives.md
      - custom-derivatives.md
      - control-flow.md
      - sparse.md
      - recipes.md
      - jax-programs.md
      - from-jax.md
      - interop.md
      - export.md
      - ecosystem.md
      - debugging.md
      - performance.md
      - numerics.md
      - limits.md
      - architecture.md
  - Reference:
      - api/index.md
      - api/numpy.md
      - api/lax.md
      - api/nn.md
      - api/random.md
      - api/scipy.md
      - api/sparse.md
      - api/tree.md
      - api/interop.md

exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: null
            extensions: [docs/exports.py]
            filters: public
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
            merge_init_into_class: true
