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
inputs:
- &id001
  domain: stream
  dtype: complex
outputs:
- *id001
- domain: message
  id: command
- domain: message
  id: reads
  optional: true
- domain: message
  id: status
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
  make: rfprint.reader(sample_rate=${sample_rate}, region=${region}, frequency_hz=${frequency_hz}, amplitude=${amplitude}, select_epc=${select_epc}, tid_words=${tid_words}, blf_hz=${blf_hz}, tari_s=${tari_s},
    miller=${miller}, pilot=${pilot}, session=${session}, first_q=${first_q}, latency_s=${latency_s})
  callbacks:
  - set(amplitude=${amplitude}, blf_hz=${blf_hz}, tari_s=${tari_s}, miller=${miller}, pilot=${pilot}, session=${session}, select_epc=${select_epc}, tid_words=${tid_words}, latency_s=${latency_s})
documentation: |
  Runs Gen2 inventory rounds with adaptive Q. THIS BLOCK TRANSMITS, once a region is chosen.

  Input: the radio's source. Output: its sink, at the same rate.
  command: retunes; connect it to the command ports of both.
  reads: the EPC, TID and channel of each tag read.
  status: counters, and the turnaround against T2, once a second.

  Region: fcc, etsi, etsi-upper, china, or shielded for a bench that radiates nothing.
  Fixed Frequency: 0 hops. ETSI and a shielded bench may stay on one.
  Latency: from a received sample to the transmitted one that answers it. T2 is 20 cycles of the BLF.
file_format: 1
