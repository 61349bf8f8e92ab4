"""Changing the master key while the cluster runs."""

import time

from rescind_streams.cluster import deployment, keyring
from rescind_streams.cluster.site import Cluster


def rotate(cluster: Cluster) -> int:
    """Wrap every key by the first of our master keys, and return how many that changed.

    When this returns, no other master key is needed. After a crash, run it again.
    """
    database = cluster.database
    new = keyring.fingerprint(cluster.settings.master_keys[0])
    # 1. Make it current. From here on, a process that lacks it can neither start nor write.
    now = deployment.read(database)
    if now.masters[0] != new:
        masters = [new, *(old for old in now.masters if old != new)]
        now = deployment.change(database, now, master_epoch=now.master_epoch + 1, masters=masters)
    # 2. Wait until nobody can finish a write in the belief that another is current.
    time.sleep(keyring.LEASE_SECONDS)
    # 3. Wrap again. A key that is erased meanwhile stays erased: see `keys`.
    count = cluster.keys.rewrap(keyring.Master(now.master_epoch, new))
    # 4. Stop asking for the others.
    deployment.change(database, now, masters=[new])
    return count
