# `make docs` builds the manual into site/. It loads nothing from the network.
site_name: deedlog
site_description: A memory for AI agents that can be trusted with money
strict: true
use_directory_urls: false # So that the pages also open from a disk.
exclude_docs: /hooks/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  icon:
    logo: material/link-variant
  features: [content.code.copy, navigation.footer, navigation.tabs, navigation.sections, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      primary: blue grey
    - media: "(prefers-color-scheme: dark)"
      primary: blue grey
      scheme: slate

markdown_extensions:
  - sane_lists
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # The anchors that a git host makes, so that one link serves both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

hooks:
  - docs/hooks/command_reference.py
  - docs/hooks/event_reference.py
  - docs/hooks/python_reference.py
  - docs/hooks/repository_files.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/hooks/python_reference.py]
            docstring_style: null
            heading_level: 2
            line_length: 88
            merge_init_into_class: true
            modernize_annotations: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

nav:
  - Start:
      - index.md
      - Tutorial: tutorial.md
  - How-to guides:
      - Protect an agent:
          - how-to/protecting-tools.md
          - how-to/langchain.md
          - how-to/langgraph.md
          - how-to/openai-agents.md
          - how-to/pydantic-ai.md
          - how-to/gateway.md
          - how-to/dbos.md
      - Control effects:
          - how-to/effects.md
          - how-to/approvals.md
          - how-to/caps.md
          - how-to/workflows.md
          - how-to/providers.md
          - how-to/notifications.md
      - Give it a memory:
          - how-to/conversations.md
          - how-to/context.md
          - how-to/recall.md
          - how-to/extraction.md
          - how-to/importing.md
          - how-to/mcp.md
          - how-to/eventsourcing.md
      - Check and audit:
          - how-to/reconciling.md
          - how-to/drill.md
          - how-to/replay.md
          - how-to/evidence.md
          - how-to/reporting.md
      - Look after the data:
          - how-to/secrets.md
          - how-to/encryption.md
          - how-to/erasure.md
          - how-to/archiving.md
          - how-to/archive-targets.md
      - Run it:
          - how-to/service.md
          - how-to/console.md
          - how-to/recovery.md
          - how-to/postgresql.md
          - how-to/kafka.md
          - how-to/docker.md
          - how-to/scale.md
  - Concepts:
      - concepts/concepts.md
      - concepts/guarantees.md
      - concepts/security.md
      - concepts/architecture.md
      - concepts/testing.md
      - concepts/performance.md
      - concepts/recall-figures.md
  - Reference:
      - reference/commands.md
      - reference/format.md
      - reference/events.md
      - reference/python.md # docs/hooks/python_reference.py adds a page for each module.
