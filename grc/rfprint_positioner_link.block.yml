# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_positioner_link
label: Positioner Link
category: '[RF Fingerprint]/Station'
flags:
- python
parameters:
- id: address
  label: Address
  dtype: string
  default: tcp://127.0.0.1:5591
- id: timeout_s
  label: Time-out (s)
  dtype: real
  default: '60'
inputs:
- domain: message
  id: move
outputs:
- domain: message
  id: position
asserts:
- ${ timeout_s > 0 }
templates:
  imports: import rfprint
  make: rfprint.positioner_link(address=${address}, timeout_s=${timeout_s})
documentation: |
  Takes moves to "rfprint positioner", or any program that speaks its protocol, over ZeroMQ.

  move: from Risk Control.
  position: back to it. Every move is answered, with a problem if the time-out passes.
file_format: 1
