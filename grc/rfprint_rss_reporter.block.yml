# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_rss_reporter
label: RSS Reporter
category: '[RF Fingerprint]/Location'
flags:
- python
parameters:
- id: receiver
  label: Receiver
  dtype: string
  default: '1'
- id: address
  label: Address
  dtype: string
  default: tcp://127.0.0.1:5592
inputs:
- domain: message
  id: in
templates:
  imports: import rfprint
  make: rfprint.rss_reporter(receiver=${receiver}, address=${address})
documentation: |
  Reports one antenna's reads to "rfprint locate serve".

  in: from a Gen2 Tag Receiver.
  Receiver: this antenna's name in the model.
file_format: 1
