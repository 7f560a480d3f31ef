# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_bench_source
label: Bench Source
category: '[RF Fingerprint]/Simulation'
flags:
- python
parameters:
- id: bench
  label: Bench
  dtype: raw
  default: bench
inputs:
- domain: message
  id: command
  optional: true
outputs:
- domain: stream
  dtype: complex
templates:
  imports: import rfprint
  make: rfprint.bench_source(bench=${bench})
documentation: |
  Stands where the USRP source stands, with its stream tags and command port.

  Bench: the ID of a Simulated Bench.
file_format: 1
