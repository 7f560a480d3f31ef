# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_snr_estimator
label: SNR Estimator
category: '[RF Fingerprint]/Receiver'
flags:
- python
inputs:
- domain: message
  id: in
outputs:
- domain: message
  id: out
  optional: true
templates:
  imports: import rfprint
  make: rfprint.snr_estimator()
documentation: |
  Measures a reply against its decoded bits.

  in: the decoder's ok port.
  out: the same with "snr_db" (Eb/N0), "band_snr_db", "paper_snr_db", "rssi_db" and "phase_rad".
file_format: 1
