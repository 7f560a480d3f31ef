# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_rss_locator
label: RSS Locator
category: '[RF Fingerprint]/Location'
flags:
- python
parameters:
- id: model
  label: Model
  dtype: file_open
  default: places.model
- id: receivers
  label: Receivers
  dtype: int
  default: '3'
- id: window
  label: Window
  dtype: int
  default: '5'
- id: false_accept
  label: False Accept
  dtype: raw
  default: None
  hide: part
inputs:
- domain: message
  id: in
  multiplicity: ${ receivers }
outputs:
- domain: message
  id: out
  optional: true
asserts:
- ${ receivers >= 2 }
- ${ window >= 1 }
templates:
  imports: import rfprint
  make: rfprint.rss_locator(model=${model}, receivers=${receivers}, window=${window},
    false_accept=${false_accept})
documentation: |
  Locates each tag from its strength, channel and phase at several antennas.

  in0, in1...: a Gen2 Tag Receiver for each antenna, in the model's order. Connect both ok and fail, so that an antenna that reads nothing does not hold the others up for 2 s.
  out: a PDU for each fix, for a Verdict Sink.
  Model: from "rfprint locate train".
  Window: the reads to pool for one fix.
  False Accept: the share of fixes from untrained places that may have a location, such as 0.01. None keeps the model's.
file_format: 1
