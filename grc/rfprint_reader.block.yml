# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_reader
label: Gen2 Reader
category: '[RF Fingerprint]/Station'
flags:
- python
parameters:
- id: sample_rate
  label: Sample Rate (Hz)
  dtype: real
  default: samp_rate
- id: region
  label: Region
  dtype: raw
  default: '""'
  options:
  - '""'
  - '"fcc"'
  - '"etsi"'
  - '"etsi-upper"'
  - '"china"'
  - '"shielded"'
  option_labels:
  - Choose one
  - FCC (hopping)
  - ETSI 865-868 MHz
  - ETSI 915-921 MHz
  - China (hopping)
  - Shielded bench
- id: frequency_hz
  label: Fixed Frequency (Hz)
  dtype: real
  default: '0'
  hide: part
- id: amplitude
  label: Amplitude
  dtype: real
  default: '0.5'
- id: select_epc
  label: Only EPCs From (hex)
  dtype: string
  default: ''
  hide: part
- id: tid_words
  label: TID Words
  dtype: int
  default: '0'
  hide: part
- id: probe
  label: Probe the Silicon
  dtype: bool
  default: 'False'
  options:
  - 'False'
  - 'True'
  option_labels:
  - 'No'
  - 'Yes'
  hide: part
- id: blf_hz
  label: BLF (Hz)
  dtype: real
  default: 40e3
  category: Tuning
  hide: part
- id: tari_s
  label: Tari (s)
  dtype: real
  default: 24e-6
  category: Tuning
  hide: part
- id: miller
  label: Coding
  dtype: int
  default: '1'
  options:
  - '1'
  - '2'
  - '4'
  - '8'
  option_labels:
  - FM0
  - Miller 2
  - Miller 4
  - Miller 8
  category: Tuning
  hide: part
- id: pilot
  label: Pilot Tone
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
- id: session
  label: Session
  dtype: int
  default: '0'
  category: Tuning
  hide: part
- id: first_q
  label: First Q
  dtype: int
  default: '0'
  category: Tuning
  hide: part
- id: latency_s
  label: Latency (s)
  dtype: real
  default: 250e-6
  category: Tuning
  hide: part
- id: way
  label: Way of Reading
  dtype: raw
  default: '"auto"'
  options:
  - '"auto"'
  - '"ack"'
  - '"no-ack"'
  option_labels:
  - By the round trip
  - With ACKs
  - Without ACKs
  category: Tuning
  hide: part
inputs:
- domain: stream
  dtype: complex
- domain: message
  id: request
  optional: true
outputs:
- domain: stream
  dtype: complex
- label: heard
  domain: stream
  dtype: complex
  optional: true
- domain: message
  id: command
  optional: true
- domain: message
  id: tune
  optional: true
- domain: message
  id: reads
  optional: true
- domain: message
  id: status
  optional: true
- domain: message
  id: results
  optional: true
asserts:
- ${ region in ("", "fcc", "etsi", "etsi-upper", "china", "shielded") }
- ${ 0 < amplitude <= 1 }
- ${ 40e3 <= blf_hz <= 640e3 }
- ${ 6.25e-6 <= tari_s <= 25e-6 }
- ${ 0 <= session <= 3 }
- ${ 0 <= first_q <= 10 }
- ${ 0 <= tid_words <= 32 }
templates:
  imports: import rfprint
  make: rfprint.reader(sample_rate=${sample_rate}, region=${region}, frequency_hz=${frequency_hz}, amplitude=${amplitude}, select_epc=${select_epc}, tid_words=${tid_words}, probe=${probe}, blf_hz=${blf_hz}, tari_s=${tari_s},
    miller=${miller}, pilot=${pilot}, session=${session}, first_q=${first_q}, latency_s=${latency_s}, way=${way})
  callbacks:
  - set(amplitude=${amplitude}, blf_hz=${blf_hz}, tari_s=${tari_s}, miller=${miller}, pilot=${pilot}, session=${session}, select_epc=${select_epc}, tid_words=${tid_words}, probe=${probe}, latency_s=${latency_s}, way=${way})
documentation: |
  Reads and writes Gen2 tags. THIS BLOCK TRANSMITS, once a region is chosen.

  Input: the radio's source. First output: its sink, at the same rate.
  heard: what was received, tagged with its channel. Connect receivers here: if they fall behind, samples are dropped, and the carrier is not.
  tune: retunes; connect it to the command (UHD) or cmd (Soapy) ports of the source and the sink.
  command: the same for UHD alone, which is also asked to tag its stream.
  reads: the EPC, TID, RSSI, phase and channel of each tag read.
  status: counters, the round trip and the way of reading, once a second.
  request, results: a dict whose op is read, write or cancel; and how each write ended.

  Region: fcc, etsi, etsi-upper, china, or shielded for a bench that radiates nothing.
  Fixed Frequency: 0 hops. ETSI and a shielded bench may stay on one.
  Probe the Silicon: asks each tag for other link frequencies, so that the verifier can tell its design.
  Latency: the least time from a received sample to the transmitted one that answers it. The reader raises it as its radio needs, and past about 1 ms reads without ACKs.
file_format: 1
