# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_tag_station
label: Tag Station
category: '[RF Fingerprint]/Station'
flags:
- show_id
- python
parameters:
- id: radio
  label: Radio
  dtype: enum
  default: usrp
  options:
  - usrp
  - soapy
  - bench
  - input
  option_labels:
  - USRP
  - SoapySDR
  - Simulated Bench
  - Listen to the input
- id: address
  label: Device Arguments
  dtype: string
  default: ''
  hide: ${ 'none' if radio in ('usrp', 'soapy') else 'all' }
- id: preset
  label: Preset
  dtype: string
  default: ''
  hide: ${ 'part' if radio in ('usrp', 'soapy') else 'all' }
- id: rx_gain_db
  label: Receive Gain (dB)
  dtype: raw
  default: None
  hide: ${ 'part' if radio in ('usrp', 'soapy') else 'all' }
- id: tx_gain_db
  label: Transmit Gain (dB)
  dtype: raw
  default: None
  hide: ${ 'part' if radio in ('usrp', 'soapy') else 'all' }
- id: bench
  label: Bench
  dtype: raw
  default: None
  hide: ${ 'none' if radio == 'bench' else 'all' }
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
  hide: ${ 'all' if radio == 'input' else 'none' }
- id: frequency_hz
  label: Fixed Frequency (Hz)
  dtype: real
  default: '0'
  hide: ${ 'all' if radio == 'input' else 'part' }
- id: amplitude
  label: Amplitude
  dtype: real
  default: '0.5'
  hide: ${ 'all' if radio == 'input' else 'part' }
- id: tid_words
  label: TID Words
  dtype: int
  default: '6'
  hide: ${ 'all' if radio == 'input' else 'part' }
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
- id: positioner
  label: Positioner
  dtype: string
  default: ''
- id: trigger
  label: Trigger
  dtype: string
  default: ''
  hide: ${ 'none' if trigger else 'part' }
- id: lot
  label: Lot
  dtype: string
  default: ''
  hide: ${ 'none' if lot else 'part' }
- id: reader
  label: More for Gen2 Reader
  dtype: raw
  default: '{}'
  category: Tuning
  hide: part
- id: risk
  label: More for Risk Control
  dtype: raw
  default: '{}'
  category: Tuning
  hide: part
- id: verifier
  label: More for Tag Verifier
  dtype: raw
  default: '{}'
  category: Tuning
  hide: part
inputs:
- domain: stream
  dtype: complex
  hide: ${ radio != 'input' }
- domain: message
  id: start
  optional: true
outputs:
- domain: message
  id: verdict
- domain: message
  id: reads
  optional: true
- domain: message
  id: search
  optional: true
- domain: message
  id: reader
  optional: true
asserts:
- ${ region in ("", "fcc", "etsi", "etsi-upper", "china", "shielded") }
- ${ 0 < amplitude <= 1 }
- ${ 1e-6 <= false_accept <= 0.5 }
templates:
  imports: import rfprint
  make: |
    rfprint.tag_station(
    % if radio == 'input':
        ${sample_rate},
        None,
    % else:
    % if radio == 'bench':
        rfprint.BenchRadio(${bench}),
    % else:
        rfprint.${radio.capitalize()}(${address}, ${sample_rate}, ${preset}, ${rx_gain_db}, ${tx_gain_db}),
    % endif
        dict(region=${region}, frequency_hz=${frequency_hz}, amplitude=${amplitude}, tid_words=${tid_words}) | ${reader},
    % endif
        ${risk},
        dict(store=${store}, enroll=${enroll}, false_accept=${false_accept}, lot=${lot}) | ${verifier},
        ${positioner},
        trigger=${trigger},
    )
  callbacks:
  - verifier.set_lot(${lot})
documentation: |
  The whole station, as `rfprint station` runs it: radio, reader, receiver, risk control, positioner and verifier. THIS BLOCK TRANSMITS, once a region is chosen, unless it listens to its input.

  verdict: a PDU for each result, for a Verdict Sink or the Dashboard.
  reads, search, reader: for the Dashboard.
  start: any message starts an inspection.

  Preset: n210, b2xx, x3xx, lime, bladerf or pluto (default: by the arguments). Gains that are None come from it.
  Positioner: its address; with none, nothing moves. The travel is asked of it, and the threshold and the SNR map come from the store.
  Trigger: an address such as tcp://127.0.0.1:5594, at which a production line asks for each inspection and is answered. With one, no inspection starts by itself.
  Lot: the batch that the tags belong to, for the audit log. It may be changed while running.
  More for...: dicts of further arguments to those blocks.

  With a USRP, add a Python Snippet for "Main - After Init" that calls this block's arm(), which starts both streams at one time.
file_format: 1
