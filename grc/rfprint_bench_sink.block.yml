# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_bench_sink
label: Bench Sink
category: '[RF Fingerprint]/Simulation'
flags:
- python
parameters:
- id: bench
  label: Bench
  dtype: raw
  default: bench
inputs:
- domain: stream
  dtype: complex
- domain: message
  id: command
  optional: true
templates:
  imports: import rfprint
  make: rfprint.bench_sink(bench=${bench})
documentation: |
  Stands where the USRP sink stands. The bench's tags hear what is sent to it.

  Bench: the ID of a Simulated Bench.
file_format: 1
