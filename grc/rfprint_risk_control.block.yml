# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_risk_control
label: Risk Control
category: '[RF Fingerprint]/Station'
flags:
- python
parameters:
- id: travel_m
  label: Travel (m)
  dtype: raw
  default: None
- id: threshold_db
  label: Threshold (dB)
  dtype: raw
  default: None
- id: most_moves
  label: Most Moves
  dtype: int
  default: '6'
- id: reads
  label: Reads
  dtype: int
  default: '96'
- id: automatic
  label: Start On New Tag
  dtype: bool
  default: 'True'
  options:
  - 'False'
  - 'True'
  option_labels:
  - 'No'
  - 'Yes'
- id: store
  label: Store
  dtype: file_open
  default: ''
  category: Tuning
  hide: part
- id: power_db
  label: Transmit Power (dB)
  dtype: real
  default: '0'
  category: Tuning
  hide: part
- id: settle_s
  label: Settling Time (s)
  dtype: real
  default: '0.02'
  category: Tuning
  hide: part
- id: paper_search
  label: The Paper's Search
  dtype: bool
  default: 'False'
  options:
  - 'False'
  - 'True'
  option_labels:
  - 'No'
  - 'Yes'
  category: Tuning
  hide: part
inputs:
- domain: message
  id: in
- domain: message
  id: start
  optional: true
- domain: message
  id: position
  optional: true
outputs:
- domain: message
  id: out
- domain: message
  id: move
  optional: true
- domain: message
  id: status
  optional: true
- domain: message
  id: request
  optional: true
asserts:
- ${ travel_m is None or 0 <= travel_m[0] <= travel_m[1] }
- ${ most_moves >= 0 }
- ${ reads >= 4 }
templates:
  imports: import rfprint
  make: rfprint.risk_control(travel_m=${travel_m}, threshold_db=${threshold_db}, most_moves=${most_moves}, reads=${reads}, automatic=${automatic}, store=${store}, power_db=${power_db}, settle_s=${settle_s},
    paper_search=${paper_search})
documentation: |
  Lets a tag's reads through only from a position where their SNR is good, moving it if need be.

  in: reads and failures (both ports of the receiver).
  start: any message begins an inspection. With Start On New Tag, so does a tag's arrival; turn that off behind a Line Trigger.
  move, position: to and from a Positioner Link.
  out: the reads, then an "end" PDU with the moves, the distance and any problem.
  status: the SNR at each position tried.

  Travel: (near, far) in metres. With None nothing is moved.
  Threshold: None takes the store's learned one, or 20 dB.
file_format: 1
