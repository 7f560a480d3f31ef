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
inputs:
- domain: message
  id: in
outputs:
- domain: message
  id: out
  optional: true
asserts:
- ${ sample_rate > 0 }
templates:
  imports: import rfprint
  make: rfprint.transient_identifier(model=${model}, sample_rate=${sample_rate})
documentation: |
  Says which transmitter sent each burst, or that it was none of those enrolled.

  in: from a Burst Detector.
  out: a PDU for each verdict, for a Verdict Sink.
  Model: from "rfprint transient train", at this sample rate.
file_format: 1
