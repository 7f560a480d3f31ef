# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_gate
label: Gen2 Gate
category: '[RF Fingerprint]/Receiver'
flags:
- python
parameters:
- id: sample_rate
  label: Sample Rate (Hz)
  dtype: real
  default: samp_rate
- id: epcs_only
  label: Windows
  dtype: enum
  default: 'False'
  options:
  - 'False'
  - 'True'
  option_labels:
  - All
  - Only those after an ACK
  hide: part
inputs:
- domain: stream
  dtype: complex
outputs:
- domain: message
  id: out
  optional: true
asserts:
- ${ 1e3 <= sample_rate <= 200e6 }
templates:
  imports: import rfprint
  make: rfprint.gate(sample_rate=${sample_rate}, epcs_only=${epcs_only})
documentation: |
  Reads a Gen2 reader's commands off the air and cuts out the window in which a tag may answer.

  Input: complex samples from any source, with the reader's carrier anywhere in their band.
  out: a PDU for each command. Its metadata holds the command and the link; its vector, the window.
  Windows: leaving out the slots is quicker, but verdicts need them to notice a second tag.
file_format: 1
