# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_recording_source
label: Recording Source
category: '[RF Fingerprint]/Recordings'
flags:
- python
parameters:
- id: path
  label: File
  dtype: file_open
  default: ''
- id: sample_rate
  label: Sample Rate (Hz)
  dtype: real
  default: samp_rate
- id: format
  label: Raw Format
  dtype: enum
  default: None
  options:
  - None
  - '''cf32'''
  - '''cf64'''
  - '''ci16'''
  - '''ci8'''
  - '''cu8'''
  - '''f32'''
  option_labels:
  - By extension
  - cf32
  - cf64
  - ci16
  - ci8
  - cu8
  - f32
  hide: part
- id: channels
  label: Channels
  dtype: raw
  default: None
  hide: part
- id: channel
  label: Channel
  dtype: raw
  default: None
  hide: part
- id: columns
  label: Columns
  dtype: string
  default: ''
  hide: part
outputs:
- domain: stream
  dtype: complex
asserts:
- ${ 1e3 <= sample_rate <= 200e6 }
templates:
  imports: import rfprint
  make: rfprint.recording_source(path=${path}, sample_rate=${sample_rate}, format=${format},
    channel=${channel}, channels=${channels}, columns=${columns})
documentation: |
  Plays a recording once, as fast as it is taken: SigMF, raw samples, .mat, .npy, .wav or .csv.

  Sample Rate: must agree with the recording's own, where it has one.
  Raw Format: for a file whose extension does not tell.
  Channels, Channel: how many are interleaved, and which to play, from 0.
  Columns: of a text file, such as time,i,q.
file_format: 1
