---
# Two racks of MI355X hosts with eight Pensando Pollara rails. Copy this file and put in your own hosts.
all:
  children:
    rack1:
      hosts:
        gpu[01:04].example.com:
      vars:
        preflight_switch: leaf1
    rack2:
      hosts:
        gpu[05:08].example.com:
      vars:
        preflight_switch: leaf2
  vars:
    preflight_profile: ainic
    preflight_rails: [ionic_0, ionic_1, ionic_2, ionic_3, ionic_4, ionic_5, ionic_6, ionic_7]
    preflight_expect:
      gpus: 8
      rails: 8
      rail_gbps: 400
    preflight_python: /opt/venv/bin/python
    preflight_env:
      # Four times the DSCP of the switches' lossless class. Leave it out where nicctl works for this user.
      NCCL_IB_TC: 104
