# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_dashboard
label: Tag Dashboard
category: '[RF Fingerprint]/Verdicts'
flags:
- python
parameters:
- id: controls
  label: Buttons
  dtype: bool
  default: 'True'
  options:
  - 'False'
  - 'True'
  option_labels:
  - 'No'
  - 'Yes'
- id: travel_m
  label: Travel (m)
  dtype: raw
  default: (0.1, 0.4)
- id: gui_hint
  label: GUI Hint
  dtype: gui_hint
  hide: part
inputs:
- domain: message
  id: reads
  optional: true
- domain: message
  id: search
  optional: true
- domain: message
  id: verdict
  optional: true
- domain: message
  id: reader
  optional: true
- domain: message
  id: truth
  optional: true
outputs:
- domain: message
  id: present
  optional: true
asserts:
- ${ travel_m[0] < travel_m[1] }
templates:
  imports: import rfprint
  make: |
    <% win = 'self._%s_win' % id %>\
    rfprint.dashboard(controls=${controls}, travel_m=${travel_m})
    ${win} = self.${id}.widget
    ${gui_hint() % win}
documentation: |
  Shows the verdict with its three checks, the fingerprint against the enrolled one, the last reply, the
  positioner's search, and a history.

  reads: decoded replies. search: Risk Control's status. verdict: the verifier's output.
  reader: the reader's status. truth: a Bench Operator's "placed".
  present: "genuine" or "clone" when a button is pressed.
file_format: 1
