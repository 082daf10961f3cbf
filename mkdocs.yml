site_name: jaxunsup
theme: readthedocs
exclude_docs: "*.py"
validation:
  anchors: warn
  omitted_files: warn

nav:
  - index.md
  - Guide:
      - ncut.md
      - rbm.md
      - deep.md
      - sweeps.md
      - storage.md
      - estimators.md
      - plots.md
  - Results:
      - experiments.md
      - performance.md
      - data.md
  - API:
      - api/jaxunsup.md
      - api/ncut.md
      - api/rbm.md
      - api/deep.md
      - api/ecosystem.md
  - architecture.md

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/fences.py]
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            docstring_section_style: list
            show_root_heading: true
            show_source: false
