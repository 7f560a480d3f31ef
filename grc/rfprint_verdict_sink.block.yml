# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_verdict_sink
label: Verdict Sink
category: '[RF Fingerprint]/Verdicts'
flags:
- python
parameters:
- id: address
  label: Publish On
  dtype: string
  default: ''
inputs:
- domain: message
  id: in
templates:
  imports: import rfprint
  make: rfprint.verdict_sink(address=${address})
documentation: |
  Prints each verdict as a line of JSON.

  in: from a verifier.
  Publish On: also sends it from a ZeroMQ PUB socket, on ipc:// or tcp://127.0.0.1.
file_format: 1
