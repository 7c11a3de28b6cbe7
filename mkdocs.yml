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
extra_css: [site.css]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences, {toc: {permalink: true}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
            members_order: source
            inherited_members: true
            show_if_no_docstring: true
            filters: ["!^_"]
            extensions: [docs/attribute_comments.py]
validation: {anchors: warn, unrecognized_links: warn, omitted_files: warn}
not_in_nav: |
  /notebooks/
  /deploy/
nav:
  - README.md
  - getting-started.md
  - The paper's experiments:
      - claims.md
      - notebooks/README.md
      - model.md
      - game.md
      - league.md
  - Run your own:
      - traces.md
      - own-policy.md
      - sweeps.md
      - engines.md
      - aws.md
      - kubernetes.md
  - Further studies:
      - tuning.md
      - equilibria.md
      - prices.md
      - plots.md
  - Other systems:
      - own-cluster.md
      - stages.md
      - architectures.md
      - queues.md
      - placement.md
      - quotas.md
      - pods.md
  - Evidence:
      - validation.md
      - benchmarks.md
  - Reference:
      - scenarios.md
      - policies.md
      - results.md
      - python.md
      - traces/README.md
      - glossary.md
      - architecture.md
      - CHANGELOG.md
