site_name: banditlab
site_dir: build/site
theme: readthedocs
exclude_docs: "*.py"
nav:
  - index.md
  - Tutorials: [first-lesson.md, log-to-service.md, own-method.md, own-network.md, glossary.md]
  - Simulating: [experiments.md, environments.md, tables.md, plugins.md, scaling.md]
  - Agents: [agents.md, leaderboard.md, methods.md, published.md, compose.md, candidates.md]
  - Real decisions: [logs.md, serving.md, budgets.md]
  - Torch modules: [bayes.md, ponder.md, studies.md, reasoning.md]
  - Reference: [benchmarks.md, formats.md, api.md]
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
