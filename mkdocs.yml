# `make docs` builds the manual into site/. Neither the build nor the pages use the network.
site_name: Equipoise
use_directory_urls: false
exclude_docs: |
  theme/*.py
  __pycache__/
hooks: [docs/theme/mathml.py]
extra_css: [theme/manual.css]
validation: { anchors: warn, omitted_files: warn, unrecognized_links: warn }

theme:
  name: material
  font: false
  palette: { primary: blue grey, accent: deep orange }
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - tables
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.highlight
  - pymdownx.superfences
  - md_in_html
  - pymdownx.snippets: { base_path: [!relative $config_dir], check_paths: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            docstring_section_style: list
            filters: ["!^_", "!^(by_step|integrand|penalty|unrolled)$"]  # internal, though public
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Start:
      - tutorial.md
      - Which game, which concept?: choosing.md
      - concepts.md
      - idioms.md
      - examples.md
  - Look up:
      - finite-games.md
      - continuous-games.md
      - learning.md
      - files.md
      - command-line.md
      - reference.md
  - Evidence:
      - methods.md
      - benchmarks/finite.md
      - benchmarks/continuous.md
      - benchmarks/learning.md
      - reproduction.md
      - architecture.md
