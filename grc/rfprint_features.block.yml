# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_features
label: Tag Features
category: '[RF Fingerprint]/Verdicts'
flags:
- python
parameters:
- id: paper_features
  label: The Paper's Features
  dtype: enum
  default: '0'
  options:
  - '0'
  - '7'
  - '28'
  - '104'
  option_labels:
  - None
  - '7'
  - '28'
  - '104'
inputs:
- domain: message
  id: in
outputs:
- domain: message
  id: out
  optional: true
templates:
  imports: import rfprint
  make: rfprint.features(paper_features=${paper_features})
documentation: |
  Measures the chip's traits in each EPC reply: clock, drift, delay, jitter and the shape of its edges.

  in: reads. Other PDUs pass unchanged.
  out: the same with the traits, and any of the paper's sets under "paper_features".
file_format: 1
