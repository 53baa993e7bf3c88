# `make lint` sets up the pinned tools, so a commit is held to the same checks as CI.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: make lint
        language: system
        pass_filenames: false
        types_or: [python, toml]
