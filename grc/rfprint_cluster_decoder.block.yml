# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_cluster_decoder
label: Cluster Decoder
category: '[RF Fingerprint]/Receiver'
flags:
- python
inputs:
- domain: message
  id: in
outputs:
- domain: message
  id: ok
  optional: true
- domain: message
  id: fail
  optional: true
templates:
  imports: import rfprint
  make: rfprint.cluster_decoder()
documentation: |
  Finds a reply's two levels, its clock and its bits, in FM0 or Miller, and checks the CRC.

  in: PDUs from IQ Demod.
  ok: decoded replies, with "type", "bits" and "epc" or "rn16".
  fail: windows that gave nothing, with the "reason". A collision has the RN16s that could be "parted".
file_format: 1
