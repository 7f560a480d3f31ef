id: rfprint_csi_source
label: Nexmon CSI Source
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
  Gives each Wi-Fi packet's channel state information: the 52 subcarriers of its primary 20 MHz.

  Capture: a pcap or pcapng file from Nexmon. Without one, it listens on the UDP port of 127.0.0.1.
  out: a vector for each packet, with tags that name the sender.
file_format: 1
