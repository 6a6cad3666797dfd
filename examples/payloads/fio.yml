---
# All hosts write to the shared filesystem at once. Name its folder in preflight_env, as FIO_DIR.
- name: fio
  run: |
    set -e
    fio --name="preflight-$(uname -n)" --directory="${FIO_DIR:?set it in preflight_env}" --unlink=1 \
      --rw=write --bs=1M --size="${FIO_SIZE:-4G}" --end_fsync=1 --output-format=json --output=fio.json
    python -c 'import json; print("wrote", json.load(open("fio.json"))["jobs"][0]["write"]["bw_bytes"] / 1e6)'
  figure: '^wrote (\S+)'
  unit: MB/s
  soak: false
