- id: verify
  name: verify
  description: Proves the claims of .lay specs about GPU shared memory.
  entry: verify --quiet
  language: python
  files: (?i)\.lay$
  require_serial: true # one run, so that `-D` may name a constant that only some files have
