# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_tag_receiver
label: Gen2 Tag Receiver
category: '[RF Fingerprint]/Receiver'
flags:
- python
parameters:
- id: sample_rate
  label: Sample Rate (Hz)
  dtype: real
  default: samp_rate
- id: magnitude
  label: Projection
  dtype: enum
  default: 'False'
  options:
  - 'False'
  - 'True'
  option_labels:
  - Coherent
  - Magnitude (the paper's)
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
  id: ok
  optional: true
- domain: message
  id: fail
  optional: true
asserts:
- ${ 1e3 <= sample_rate <= 200e6 }
templates:
  imports: import rfprint
  make: rfprint.tag_receiver(sample_rate=${sample_rate}, magnitude=${magnitude}, epcs_only=${epcs_only})
documentation: |
  Gate, IQ Demod, Cluster Decoder and SNR Estimator in one. It transmits nothing.

  Input: complex samples from any source. Readers are followed anywhere in their band.
  ok: decoded replies.
  fail: windows that gave nothing, with the "reason".
file_format: 1
