# Zensical reads this file.
site_name: mechdihedral
use_directory_urls: false  # so that site/index.html also opens from the disk
docs_dir: site-pages  # tools/manual.py writes it, from docs/ and demos/
extra_css: [assets/manual.css]
extra: {generator: false, homepage: index.html}

theme:
  variant: classic
  font: false  # the site asks nothing of any other host
  palette: {primary: white, accent: blue}
  icon: {logo: material/hexagon-outline}
  features: [navigation.sections, navigation.footer, content.code.copy, toc.follow]

markdown_extensions:
  - admonition
  - attr_list
  - pymdownx.highlight
  - pymdownx.snippets: {check_paths: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [tools/docstrings.py]
            docstring_style: google
            docstring_section_style: list
            docstring_options: {returns_named_value: false, returns_multiple_items: false, warn_missing_types: false}
            filters: ["!^_"]
            members_order: source
            line_length: 80
            separate_signature: true
            show_signature_annotations: true
            signature_crossrefs: true
            show_overloads: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - Home: index.md
      - Concepts: concepts.md
      - Task guides: guides.md
  - Notebooks:
      - First steps: demos/1_first_steps.md
      - Ablation and hooks: demos/2_ablation_and_hooks.md
      - Figure 7: demos/3_figure_7.md
      - Your own GPT-2: demos/4_your_own_gpt2.md
      - Circles in a language model: demos/5_language_models.md
      - Running products: demos/6_running_products.md
  - Read a model:
      - All the probes: probes.md
      - Neurons and clusters: neurons.md
      - Hinges and graphs: graphs.md
      - Deep layers: deep-layers.md
      - Irreps anywhere: irreps.md
      - Activations with labels: labels.md
      - Algorithm 1: algorithm.md
      - Interventions: interventions.md
      - Comparing two models: compare.md
      - Figures and pages: figures.md
  - Get a model:
      - Training: training.md
      - Groups and operations: groups.md
      - Mixtures: mixtures.md
      - Grokking: grokking.md
      - Your own model: own-models.md
      - Language models: language-models.md
      - Other people's checkpoints: checkpoints.md
  - Running products:
      - The task and its models: running.md
      - Tracking and partial products: tracking.md
  - Many models:
      - Sweeps and reproduction: sweeps.md
      - The paper's results: results.md
  - Look up:
      - Command line: cli.md
      - Glossary: glossary.md
      - Conventions: conventions.md
      - File formats: formats.md
      - Convergence: convergence.md
      - Performance: performance.md
      - API reference:
          - Overview: api/index.md
          - probes: api/probes.md
          - hooks: api/hooks.md
          - viz: api/viz.md
          - training and models: api/training.md
          - tasks and groups: api/tasks.md
          - checkpoints: api/checkpoints.md
          - sweeps and paper: api/sweeps.md
  - Contribute:
      - Adding to it: contributing.md
      - Architecture: architecture.md
