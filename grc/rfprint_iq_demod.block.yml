# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_iq_demod
label: IQ Demod
category: '[RF Fingerprint]/Receiver'
flags:
- python
parameters:
- id: magnitude
  label: Projection
  dtype: enum
  default: 'False'
  options:
  - 'False'
  - 'True'
  option_labels:
  - Coherent
  - Magnitude (the paper's)
inputs:
- domain: message
  id: in
outputs:
- domain: message
  id: out
  optional: true
templates:
  imports: import rfprint
  make: rfprint.iq_demod(magnitude=${magnitude})
documentation: |
  Removes the carrier leak, with its offset, wander and spikes, and projects on the tag's channel.

  in: the gate's PDUs.
  out: the same with a real baseband as the vector, and the samples under "iq".
  Projection: the magnitude is blind to a tag in quadrature with the leak.
file_format: 1
