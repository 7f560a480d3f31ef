# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_wifi_identifier
label: Wi-Fi Identifier
category: '[RF Fingerprint]/Wi-Fi'
flags:
- python
parameters:
- id: model
  label: Model
  dtype: file_open
  default: wifi.model
- id: window
  label: Packets for a Verdict
  dtype: int
  default: '100'
- id: beacons
  label: Beacon Capture
  dtype: file_open
  default: ''
  hide: part
- id: false_accept
  label: False-Accept Rate
  dtype: real
  default: '0.01'
- id: device
  label: Check Against
  dtype: string
  default: ''
  hide: part
inputs:
- domain: stream
  dtype: complex
  vlen: 52
outputs:
- domain: message
  id: out
  optional: true
asserts:
- ${ window == 0 or window >= 20 }
- ${ 1e-6 <= false_accept <= 0.5 }
templates:
  imports: import rfprint
  make: rfprint.wifi_identifier(model=${model}, window=${window}, beacons=${beacons}, false_accept=${false_accept}, name=${device})
documentation: |
  Says which device each sender is, and whether the address that it uses is its own.

  in: from a CSI Source.
  out: a PDU for each verdict, for a Verdict Sink.
  Model: from "rfprint wifi train".
  Packets for a Verdict: at least 20; or 0, for one verdict on each sender at the end of a capture.
  Beacon Capture: taken beside the CSI, so that clock skew counts too.
  False-Accept Rate: the share of other devices of the same model that may pass.
  Check Against: a device's name, for logs with no addresses. Empty checks each sender's address.
file_format: 1
