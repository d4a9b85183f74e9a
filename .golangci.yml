version: "2"
run:
  timeout: 15m
  build-tags: [kubectl, install]
linters:
  default: standard
  enable:
    - errorlint
    - misspell
    - unconvert
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
