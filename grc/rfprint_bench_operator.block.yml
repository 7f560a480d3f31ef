# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_bench_operator
label: Bench Operator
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
  id: present
  optional: true
outputs:
- domain: message
  id: placed
templates:
  imports: import rfprint
  make: rfprint.bench_operator(bench=${bench})
documentation: |
  Puts tags in the simulated bench's holder, starting with a genuine one.

  present: the symbol "genuine" or "clone".
  placed: the truth, once the tag is there. Connect it to Risk Control's start.
file_format: 1
