site_name: bayes-aarm
site_description: Bayesian inference for cognitive models
use_directory_urls: false  # So that the site also opens from its files.

theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from elsewhere.
  navigation_depth: 2
extra_css: [site.css]

hooks: [scripts/site_equations.py]

markdown_extensions:
  - toc:
      permalink: true
      toc_depth: 3
  - pymdownx.arithmatex:
      generic: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: README.md
  - Tutorial: tutorial.md
  - validation.md
  - benchmark.md
  - glossary.md
  - How-to:
      - Read my files: how-to/read-files.md
      - Check the fit: how-to/check-fit.md
      - Compare models: how-to/compare-models.md
      - Compare groups: how-to/compare-groups.md
      - Find guessers and strategies: how-to/guessers.md
      - Plan a study: how-to/plan.md
      - Add a model or task: how-to/own-model.md
      - Work in Python or R: how-to/python-and-r.md
      - Use a cluster: how-to/cluster.md
      - It did not converge: how-to/troubleshoot.md
  - Models:
      - models/aarm.md
      - models/rivals.md
      - models/observations.md
      - models/decoy.md
      - models/groups.md
  - Reference:
      - reference/commands.md
      - Python API: reference/api.md
      - reference/data.md
      - reference/files.md
      - reference/samplers.md
      - reference/architecture.md
