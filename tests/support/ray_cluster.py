"""Two Ray nodes on loopback. Run as a program, it prints their address; a line on stdin loses the
second node in the middle of a task, and the end of stdin stops everything."""

import sys
import time
from contextlib import suppress

import psutil

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: use loopback, and seek no address
    "RAY_AUTH_MODE": "disabled",
}


def lose(cluster, node):
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    while True:
        for worker in raylet.children():
            with suppress(psutil.NoSuchProcess):
                if "_work_on_node" in "".join(worker.cmdline()):
                    worker.kill()
                    return cluster.remove_node(node, allow_graceful=False)
        time.sleep(0.01)


if __name__ == "__main__":
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even with usage reporting off, the dashboard asks cloud metadata services where it is.
    assert Node.start_api_server
    Node.start_api_server = lambda *_, **__: None

    cluster = Cluster(enable_token_auth=False)
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}
    cluster.add_node(node_ip_address="127.0.0.1", no_monitor=True, _system_config=quick)
    second = cluster.add_node(node_ip_address="127.0.0.1")
    print(cluster.address, flush=True)
    for _ in sys.stdin:
        lose(cluster, second)
        print("lost", flush=True)
    cluster.shutdown()
