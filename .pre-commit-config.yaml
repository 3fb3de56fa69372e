# The hook of .pre-commit-hooks.yaml, run with the `verify` on PATH, which is this checkout's.
repos:
  - repo: local
    hooks:
      - id: verify
        name: verify
        entry: verify --quiet
        language: system
        files: ^specs/.*\.lay$ # examples/ and tests/ have specs that fail on purpose
        require_serial: true
