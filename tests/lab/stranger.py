"""Run on a lab host: knock on a leader's port as others than its runners might. Prints what each knock got."""

import hmac
import json
import socket
import sys
import time

NONCE = bytes(16)


def signed_hello(key, host):
    body = json.dumps({"kind": "hello", "host": host}).encode()
    return NONCE + len(body).to_bytes(4, "big") + hmac.digest(key, bytes(9) + body, "sha256") + body


def find_leader(hosts, port):
    for _ in range(3000):
        for host in hosts:
            with socket.socket() as probe:
                if probe.connect_ex((host, port)) == 0:
                    return host, port
        time.sleep(0.05)
    sys.exit("no leader listened")


def answer_to(leader, message):
    with socket.create_connection(leader, timeout=60) as connection:
        connection.sendall(message)
        try:
            return "welcome" if b"welcome" in connection.makefile("rb").read() else "dropped"
        except ConnectionResetError:
            return "dropped"


def main(port, *hosts):
    leader = find_leader(hosts, int(port))
    idle = [socket.create_connection(leader, timeout=60) for _ in range(50)]
    other_run = hmac.digest(b"the secret of another run", NONCE * 2, "sha256")
    knocks = {
        "garbage": b"GET / HTTP/1.1\r\nHost: example.com\r\n\r\n",
        "oversized": NONCE + b"\x7f\xff\xff\xff",
        **{f"wrong signature as {host}": signed_hello(b"a guess", host) for host in hosts},
        "another run's hello": signed_hello(other_run, hosts[-1]),
    }
    answers = {name: answer_to(leader, message) for name, message in knocks.items()}
    answers["idle"] = "welcome" if any(b"welcome" in each.makefile("rb").read() for each in idle) else "dropped"
    print(json.dumps(answers))


if __name__ == "__main__":
    main(*sys.argv[1:])
