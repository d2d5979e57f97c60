site_name: banditlab
site_dir: build/site
theme: readthedocs
nav:
  - index.md
  - experiments.md
  - agents.md
  - published.md
  - leaderboard.md
  - environments.md
  - tables.md
  - logs.md
  - candidates.md
  - plugins.md
  - compose.md
  - scaling.md
  - bayes.md
  - ponder.md
  - studies.md
  - reasoning.md
  - benchmarks.md
  - formats.md
  - api.md
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_source: false
            show_if_no_docstring: false
