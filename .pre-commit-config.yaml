# The tools come from the project's own environment: pip install -e ".[dev]"
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff check --fix
        entry: ruff check --fix
        language: system
        types: [python]
      - id: format
        name: ruff format
        entry: ruff format
        language: system
        types: [python]
      - id: types
        name: mypy
        entry: mypy
        language: system
        types: [python]
        pass_filenames: false
      - id: layers
        name: lint-imports
        entry: lint-imports
        language: system
        types: [python]
        pass_filenames: false
