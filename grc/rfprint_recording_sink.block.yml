# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_recording_sink
label: SigMF Recorder
category: '[RF Fingerprint]/Recordings'
flags:
- python
parameters:
- id: stem
  label: Name
  dtype: file_save
  default: recording
- id: sample_rate
  label: Sample Rate (Hz)
  dtype: real
  default: samp_rate
- id: seconds
  label: Seconds
  dtype: real
  default: '10'
- id: tag
  label: Tag
  dtype: string
  default: ''
- id: placement
  label: Placement
  dtype: string
  default: ''
- id: product
  label: Product
  dtype: string
  default: ''
- id: annotate
  label: Annotate Gen2
  dtype: bool
  default: 'False'
inputs:
- domain: stream
  dtype: complex
asserts:
- ${ 1e3 <= sample_rate <= 200e6 }
- ${ seconds > 0 }
templates:
  imports: import rfprint
  make: rfprint.recording_sink(stem=${stem}, sample_rate=${sample_rate}, seconds=${seconds}, tag=${tag}, placement=${placement}, product=${product} or None, annotate=${annotate})
documentation: |
  Writes SigMF with a capture for each retune and overflow. It never overwrites a recording.

  Name: without .sigmf-meta.
  Tag, Placement, Product: labels for "rfprint evaluate" and "rfprint features".
  Annotate Gen2: when the flowgraph stops, mark each command, reply and failure for inspectrum and IQEngine.
file_format: 1
