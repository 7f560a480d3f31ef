# SPDX-License-Identifier: GPL-3.0-or-later
id: rfprint_simulated_bench
label: Simulated Bench
category: '[RF Fingerprint]/Simulation'
flags:
- show_id
- python
parameters:
- id: sample_rate
  label: Sample Rate (Hz)
  dtype: real
  default: samp_rate
- id: seed
  label: Seed
  dtype: int
  default: '0'
- id: transport_s
  label: Transport Delay (s)
  dtype: real
  default: 50e-6
- id: population
  label: Population
  dtype: enum
  default: measured
  options:
  - measured
  - optimistic
  option_labels:
  - As real chips were measured
  - Optimistic
- id: real_time
  label: Real Time
  dtype: bool
  default: 'True'
  options:
  - 'False'
  - 'True'
  option_labels:
  - 'No'
  - 'Yes'
asserts:
- ${ 1e3 <= sample_rate <= 200e6 }
- ${ seed >= 0 }
- ${ transport_s >= 0 }
value: '${ type(''bench'', (), dict(positioner_address='''', store='''', travel_m=(0.1, 0.4), __repr__=lambda _: ''simulated bench''))() }'
templates:
  imports: import rfprint
  var_make: self.${id} = ${id} = rfprint.simulated_bench(seed=${seed}, sample_rate=${sample_rate}, transport_s=${transport_s}, real_time=${real_time}, population='${population}')
documentation: |
  Tags on a rail in a room, for the other Simulation blocks to share. Give them this block's ID.

  Its attribute positioner_address is for a Positioner Link, travel_m for Risk Control, and store is a temporary store with its tags enrolled.
  Seed: decides the tags.
  Transport Delay: the least time between receiving a sample and sending an answer to it.
file_format: 1
