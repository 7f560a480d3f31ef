# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_verifier
label: Tag Verifier
category: '[RF Fingerprint]/Verdicts'
flags:
- python
parameters:
- id: store
  label: Store
  dtype: file_save
  default: tags.db
- id: enroll
  label: Mode
  dtype: bool
  default: 'False'
  options:
  - 'False'
  - 'True'
  option_labels:
  - Verify
  - Enrol
- id: false_accept
  label: False-Accept Rate
  dtype: real
  default: '0.01'
- id: name_
  label: Name
  dtype: string
  default: ''
  hide: part
- id: product
  label: Product
  dtype: string
  default: ''
  hide: part
- id: station
  label: Station
  dtype: string
  default: ''
  hide: part
- id: lot
  label: Lot
  dtype: string
  default: ''
  hide: part
- id: calibrate
  label: Calibrating Tags
  dtype: int
  default: '0'
  hide: ${ 'all' if enroll else 'part' }
- id: keep_samples
  label: Keep Samples
  dtype: bool
  default: 'False'
  hide: ${ 'part' if enroll else 'all' }
- id: period_s
  label: Period (s)
  dtype: real
  default: '1.0'
  hide: part
inputs:
- domain: message
  id: in
- domain: message
  id: tids
  optional: true
outputs:
- domain: message
  id: out
  optional: true
- domain: message
  id: answer
  optional: true
asserts:
- ${ 1e-6 <= false_accept <= 0.5 }
- ${ period_s > 0 }
templates:
  imports: import rfprint
  make: rfprint.verifier(store=${store}, enroll=${enroll}, false_accept=${false_accept}, name=${name_}, product=${product}, period_s=${period_s}, station=${station}, calibrate=${calibrate}, keep_samples=${keep_samples}, lot=${lot})
  callbacks:
  - set_lot(${lot})
documentation: |
  Says whether a tag is the enrolled chip, or enrols it as one more placement.

  in: reads, from Tag Features.
  tids: the reader's reads port, to enrol and check each tag's TID.
  out: a PDU for each verdict, whose vector is a JSON object. Verdicts also go to the store's audit log.
  answer: for a Line Trigger.

  A placement ends when Risk Control says so. Without it, a placement ends with the stream or, when verifying, after Period.
  Name: the tag to enrol or to check against (default: by EPC).
  Product: the product line to enrol under, or to check for in place of the tag's own chip.
  Station: its name, for its calibrations and for the record.
  Lot: the batch that the tags belong to, for the audit log. It may be changed while running.
  Calibrating Tags: if not 0, that many enrolled tags calibrate the station, and none is judged.
  Keep Samples: also store the replies, so that they can be measured again.
file_format: 1
