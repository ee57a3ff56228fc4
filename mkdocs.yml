site_name: neurodiverse
site_description: Evolve small neural networks in which every neuron has its own functions.
use_directory_urls: false # so that the site can also be read from a folder

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Fit a table:
      - estimators.md
      - laws.md
      - small.md
  - Run the search:
      - evolve.md
      - objectives.md
      - search.md
      - diversity.md
      - control.md
      - simulator.md
      - functions.md
      - checkpoints.md
      - cluster.md
      - neat.md
  - Use a model:
      - formulas.md
      - plots.md
      - saving.md
      - export.md
  - Background:
      - method.md
  - Benchmarks:
      - accuracy.md
      - formula-benchmark.md
      - search-benchmark.md
      - contributions.md
      - speed.md
      - study.md
      - verification.md
  - Reference:
      - api.md
      - format.md
      - examples.md
      - CHANGELOG.md
  - Contributing:
      - architecture.md

theme:
  name: material
  font: false # web fonts would come from another host
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

hooks: [docs/hooks.py]
exclude_docs: hooks.py
watch: [CHANGELOG.md, examples, neurodiverse]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            filters:
              - "!^_"
              - "^__call__$"
              # What only the library's own layers call.
              - "!^(blank_genes|check_shapes|check_size|empty_population|like|migration|play|record|rules|traits)$"
