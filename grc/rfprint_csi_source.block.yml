# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_csi_source
label: CSI Source
category: '[RF Fingerprint]/Wi-Fi'
flags:
- python
parameters:
- id: path
  label: Capture
  dtype: file_open
  default: ''
- id: port
  label: UDP Port
  dtype: int
  default: '5500'
  hide: ${ 'all' if path else 'none' }
- id: chip
  label: Chip
  dtype: enum
  default: '""'
  options: ['""', '"4339"', '"43455c0"', '"4358"', '"4366c0"']
  option_labels: [As the packets say, bcm4339, bcm43455c0, bcm4358, bcm4366c0]
  hide: part
- id: bandwidth
  label: Bandwidth
  dtype: enum
  default: '0'
  options: ['0', '20', '40', '80']
  option_labels: [As the packets say, 20 MHz, 40 MHz, 80 MHz]
  hide: part
outputs:
- domain: stream
  dtype: complex
  vlen: 52
templates:
  imports: import rfprint
  make: rfprint.csi_source(path=${path}, port=${port}, chip=${chip}, bandwidth=${bandwidth})
documentation: |
  Gives each Wi-Fi packet's channel state information.

  Capture: a pcap or pcapng file from Nexmon, or an Intel 5300, Atheros or ESP32 log. Without one, it
  listens to Nexmon on the UDP port of 127.0.0.1.
  out: for each Nexmon packet a vector, of the 52 subcarriers of its primary 20 MHz. A packet with
  several antennas takes several. Tags name the sender.
file_format: 1
