site_name: conflict_sched
site_dir: build/manual
use_directory_urls: false
strict: true
hooks: [docs/site_hooks.py]
exclude_docs: |
  /*.py
  __pycache__/
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences, {toc: {permalink: true}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {show_root_heading: true, show_source: false, heading_level: 3, members_order: source}
validation: {anchors: warn, unrecognized_links: warn, omitted_files: warn}
not_in_nav: |
  /notebooks/
  /deploy/
nav:
  - README.md
  - Tutorial:
      - getting-started.md
      - notebooks/README.md
  - How to:
      - own-policy.md
      - own-cluster.md
      - sweeps.md
      - tuning.md
      - league.md
      - equilibria.md
      - plots.md
      - aws.md
  - Reference:
      - scenarios.md
      - policies.md
      - queues.md
      - placement.md
      - quotas.md
      - pods.md
      - stages.md
      - traces.md
      - traces/README.md
      - engines.md
      - results.md
      - python.md
      - glossary.md
      - CHANGELOG.md
  - Explanation:
      - model.md
      - architectures.md
      - game.md
      - prices.md
      - claims.md
      - validation.md
      - benchmarks.md
      - architecture.md
