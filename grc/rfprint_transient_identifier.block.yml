# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_transient_identifier
label: Transient Identifier
category: '[RF Fingerprint]/Transients'
flags:
- python
parameters:
- id: model
  label: Model
  dtype: file_open
  default: radios.model
- id: sample_rate
  label: Sample Rate (Hz)
  dtype: real
  default: samp_rate
- id: false_accept
  label: False-Accept Rate
  dtype: real
  default: '0.01'
- id: transmitter
  label: Check Against
  dtype: string
  default: ''
  hide: part
- id: pool
  label: Bursts for a Verdict
  dtype: int
  default: '1'
  hide: part
inputs:
- domain: message
  id: in
outputs:
- domain: message
  id: out
  optional: true
asserts:
- ${ sample_rate > 0 }
- ${ 1e-6 <= false_accept <= 0.5 }
- ${ 1 <= pool <= 10000 }
templates:
  imports: import rfprint
  make: rfprint.transient_identifier(model=${model}, sample_rate=${sample_rate}, false_accept=${false_accept}, name=${transmitter}, pool=${pool})
documentation: |
  Says which transmitter sent each burst, or that it was none of those enrolled.

  in: from a Burst Detector.
  out: a PDU for each verdict, for a Verdict Sink.
  Model: from "rfprint transient train", at this sample rate.
  False-Accept Rate: the share of other transmitters of the same make that may pass.
  Check Against: a transmitter's name, to check that claim alone. Empty asks which it is.
  Bursts for a Verdict: they must all be from one transmitter. Any left over at the end are not judged.
file_format: 1
