#!/bin/bash
# Run under `unshare -rn`: joins this network namespace to a second one by a cable, and runs the
# command. Ranks started through this script with "rank" go to one namespace or the other.
set -e
if [ "$1" = rank ]; then
  shift
  # MPI finds the network's devices in /sys, which shows the namespace that mounted it.
  set -- unshare --mount sh -c 'mount -t sysfs none /sys && exec "$@"' - "$@"
  [ $((PMI_RANK % 2)) = 0 ] || set -- nsenter --target "$FAR_HOST" --net "$@"
  exec "$@"
fi

unshare --net sleep 600 >&- 2>&- &
export FAR_HOST=$!
trap 'kill $FAR_HOST' EXIT
while [ "$(readlink /proc/$FAR_HOST/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.01; done
ip link add cable type veth peer name cable netns $FAR_HOST
plug_in='ip link set lo up && ip address add $0/24 dev cable && ip link set cable up'
sh -c "$plug_in" 192.0.2.1
nsenter --target $FAR_HOST --net sh -c "$plug_in" 192.0.2.2
# Each end comes up in its own time, and MPI passes over one that is not up yet.
wait_for_link="until ip link show cable | grep -q 'state UP'; do sleep 0.05; done"
sh -c "$wait_for_link"
nsenter --target $FAR_HOST --net sh -c "$wait_for_link"

# No shared memory, whichever transport this MPICH was built with.
export MPIR_CVAR_NOLOCAL=1 FI_PROVIDER=tcp FI_TCP_IFACE=cable UCX_TLS=tcp,self UCX_NET_DEVICES=cable
"$@"
awk '/cable/ { print "bytes over the cable:", $2 }' /proc/net/dev
