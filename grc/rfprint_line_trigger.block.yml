# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_line_trigger
label: Line Trigger
category: '[RF Fingerprint]/Station'
flags:
- python
parameters:
- id: address
  label: Listen On
  dtype: string
  default: tcp://127.0.0.1:5594
inputs:
- domain: message
  id: answer
outputs:
- domain: message
  id: start
templates:
  imports: import rfprint
  make: rfprint.line_trigger(address=${address})
documentation: |
  Lets a production line ask for an inspection over ZeroMQ, and answers each request exactly once. Tag Station has one built in: fill in its Trigger.

  start: to Risk Control's start. Set its Start On New Tag to No.
  answer: from Tag Verifier's answer.

  Listen On: ipc://PATH or tcp://127.0.0.1:PORT. Clients use REQ or DEALER; docs/zmq.md gives the protocol.
file_format: 1
