"""A Ray head and a worker node, until standard input closes. Only ever run in a sandbox."""

import socket
import sys

from ray.cluster_utils import Cluster

assert [name for _, name in socket.if_nameindex()] == ["lo"], "this is not a sandbox"
cluster = Cluster()
quick_to_notice = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
cluster.add_node(num_cpus=1, include_dashboard=False, _system_config=quick_to_notice)
cluster.add_node(num_cpus=1, resources={"the_worker_node": 1})
print(cluster.address, flush=True)
sys.stdin.read()
