# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_burst_detector
label: Burst Detector
category: '[RF Fingerprint]/Transients'
flags:
- python
parameters:
- id: sample_rate
  label: Sample Rate (Hz)
  dtype: real
  default: samp_rate
- id: kept_samples
  label: Kept Samples
  dtype: int
  default: '16384'
  category: Tuning
  hide: part
inputs:
- domain: stream
  dtype: complex
outputs:
- domain: message
  id: out
  optional: true
asserts:
- ${ sample_rate > 0 }
- ${ 64 <= kept_samples <= 1048576 }
templates:
  imports: import rfprint
  make: rfprint.burst_detector(sample_rate=${sample_rate}, kept_samples=${kept_samples})
documentation: |
  Finds where a transmitter turns on. It learns the noise from the stream, so there is no threshold to set.

  Input: complex samples. For real IF, put Float To Complex before it.
  out: a PDU for each burst, with up to 2,048 samples of the quiet before it.
  Kept Samples: how much of each burst to send.
file_format: 1
